"""The form that the plan and the audit share."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsProcessingParameterAuthConfig,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
)

from ..words import tr

FOLDER, TABLE, STREET_VIEW, MAPILLARY, PANORAMAX, VIDEO = range(6)
SERVICES = {STREET_VIEW: "streetview", MAPILLARY: "mapillary", PANORAMAX: "panoramax"}
# In order of preference.
SOURCES = ("IMAGERY", "IMAGERY_2", "IMAGERY_3")
# Parameters that hold the id of stored credentials. The engine's variable for each is its name after EGARSA_.
CREDENTIALS = ("STREETVIEW_KEY", "STREETVIEW_SECRET", "MAPILLARY_TOKEN", "SERVER_KEY")
DOUBLE = Qgis.ProcessingNumberParameterType.Double


def source_names() -> list[str]:
    return [
        tr("Folder of geotagged photos"),
        tr("Table or point layer of photos"),
        tr("Google Street View"),
        tr("Mapillary"),
        tr("Panoramax"),
        tr("Video with a GPX track"),
    ]


def video_filter() -> str:
    return tr("Videos") + " (*.mp4 *.MP4 *.mov *.MOV *.m4v *.mkv *.avi *.AVI *.ts *.mts *.MTS *.webm)"


def basic_parameters() -> list[QgsProcessingParameterDefinition]:
    folder = Qgis.ProcessingFileParameterBehavior.Folder
    return [
        QgsProcessingParameterFeatureSource("INPUT", tr("Roads"), [Qgis.ProcessingSourceType.VectorLine]),
        QgsProcessingParameterField(
            "ROAD_FIELD", tr("Road id (features that share it are one road)"), None, "INPUT", optional=True
        ),
        QgsProcessingParameterEnum("IMAGERY", tr("Imagery"), source_names(), defaultValue=FOLDER),
        QgsProcessingParameterEnum("IMAGERY_2", tr("Fill its gaps from"), source_names(), optional=True),
        QgsProcessingParameterFile("PHOTO_FOLDER", tr("Photo folder"), folder, optional=True),
        QgsProcessingParameterFeatureSource(
            "PHOTO_TABLE", tr("Photo table or point layer"), [Qgis.ProcessingSourceType.Vector], optional=True
        ),
        QgsProcessingParameterFile("VIDEO", tr("Video"), optional=True, fileFilter=video_filter()),
        QgsProcessingParameterAuthConfig("MAPILLARY_TOKEN", tr("Mapillary token"), optional=True),
        QgsProcessingParameterAuthConfig("STREETVIEW_KEY", tr("Street View key"), optional=True),
        QgsProcessingParameterString("MODEL", tr("Model (name, folder or hub id)"), "eg-arsa"),
        QgsProcessingParameterString("DEVICE", tr("Device (cuda, cuda:1 or cpu)"), "cuda"),
    ]


def advanced_parameters() -> list[QgsProcessingParameterDefinition]:
    return [
        QgsProcessingParameterBoolean("JOIN", tr("Join pieces that have no road id"), False),
        QgsProcessingParameterField("START_FIELD", tr("Start chainage"), None, "INPUT", optional=True),
        QgsProcessingParameterBoolean("REVERSE", tr("Reverse the chainage"), False),
        QgsProcessingParameterNumber("SPACING", tr("Metres between stations"), DOUBLE, 50),
        QgsProcessingParameterNumber("SEGMENT", tr("Metres in a segment"), DOUBLE, 100),
        QgsProcessingParameterNumber("MAX_OFFSET", tr("Most metres from camera to centreline"), DOUBLE, 25),
        QgsProcessingParameterEnum("IMAGERY_3", tr("Fill the remaining gaps from"), source_names(), optional=True),
        QgsProcessingParameterString("SINCE", tr("Oldest date (2022 or 2022-06-30)"), optional=True),
        QgsProcessingParameterBoolean("BOTH_DIRECTIONS", tr("Audit both directions"), False),
        QgsProcessingParameterFile("GPX", tr("The video's track, if it has another name"), optional=True),
        QgsProcessingParameterString("TIME_ZONE", tr("Time zone of the video camera (+06:00)"), optional=True),
        QgsProcessingParameterNumber("TIME_OFFSET", tr("Seconds to add to its clock"), DOUBLE, 0),
        QgsProcessingParameterString("VIDEO_START", tr("Video start (stamp, end, track or a time)"), optional=True),
        QgsProcessingParameterAuthConfig("STREETVIEW_SECRET", tr("Street View signing secret"), optional=True),
        QgsProcessingParameterString("SERVER", tr("Model server (URL ending in /v1)"), optional=True),
        QgsProcessingParameterBoolean("OVERWRITE", tr("Overwrite: drop answers that are no longer used"), False),
    ]


def audit_parameters() -> list[QgsProcessingParameterDefinition]:
    return [
        QgsProcessingParameterNumber(
            "BUDGET", tr("Most Street View images to pay for"), defaultValue=10_000, minValue=0
        ),
        QgsProcessingParameterAuthConfig("SERVER_KEY", tr("Model server key"), optional=True),
        QgsProcessingParameterString("PROFILE", tr("Profile of the served model"), optional=True),
        QgsProcessingParameterFile("PROMPT", tr("Instruction file"), optional=True),
        QgsProcessingParameterBoolean("OPERATING_POINT", tr("Apply the model's operating point"), False),
    ]
