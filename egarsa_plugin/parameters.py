"""The audit algorithm's form and help."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    Qgis,
    QgsProcessingParameterAuthConfig,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
)

FOLDER, TABLE, STREET_VIEW = range(3)
# Parameters that hold credentials, and the engine's variable for each.
SECRETS = {name: f"EGARSA_{name}" for name in ("STREETVIEW_KEY", "STREETVIEW_SECRET", "SERVER_KEY")}

HELP = """\
Stands a station every 50 m along each road, has a vision-language model audit one photo at each, and maps \
risk and twelve kinds of hazard. Grey means not assessed, never safe. The map is screening that tells auditors \
where to go; it is not a star rating.
<b>Your own photos.</b> Choose a folder of geotagged photos, or a table or point layer with a <i>file</i> \
column. A table without geometry also needs <i>latitude</i> and <i>longitude</i>. A 360° photo is cut to a \
view along the road.
<b>Street View.</b> Each image is billed. Google's terms allow keeping only the panorama id, so no image is \
stored. They also restrict data derived from the images, such as this map: you need the right to this use. \
Your own photos have no such limit, and Mapillary and Panoramax publish theirs under open licences. Store the \
key as the password of a Basic authentication.
<b>The model.</b> <i>eg-arsa</i> was made for rural and suburban roads in Bangladesh. It downloads 17.5 GB and \
needs an NVIDIA GPU with about 8 GB free. Otherwise give a model server, or ask for the <i>cpu</i>, which is \
far slower. Its authors found that it almost never says Low, and misses a quarter of High locations.
<b>Continuing.</b> Run again into the same file to go on after a cancel or a failure. No frame is audited twice.\
"""


def basic_parameters() -> list[QgsProcessingParameterDefinition]:
    sources = ["Folder of geotagged photos", "Table or point layer of photos", "Google Street View"]
    return [
        QgsProcessingParameterFeatureSource("INPUT", "Roads", [Qgis.ProcessingSourceType.VectorLine]),
        QgsProcessingParameterField(
            "ROAD_FIELD", "Road id (features that share it are one road)", None, "INPUT", optional=True
        ),
        QgsProcessingParameterEnum("IMAGERY", "Imagery", sources, defaultValue=FOLDER),
        QgsProcessingParameterFile(
            "PHOTO_FOLDER", "Photo folder", Qgis.ProcessingFileParameterBehavior.Folder, optional=True
        ),
        QgsProcessingParameterFeatureSource(
            "PHOTO_TABLE", "Photo table or point layer", [Qgis.ProcessingSourceType.Vector], optional=True
        ),
        QgsProcessingParameterAuthConfig("STREETVIEW_KEY", "Street View key", optional=True),
        QgsProcessingParameterString("MODEL", "Model (name, folder or hub id)", "eg-arsa"),
        QgsProcessingParameterString("DEVICE", "Device (cuda, cuda:1 or cpu)", "cuda"),
        # Not Processing's temporary file, which would lose hours of work when QGIS closes.
        QgsProcessingParameterFileDestination(
            "OUTPUT", "Results", "GeoPackage (*.gpkg)", str(Path.home() / "road-audit.gpkg")
        ),
    ]


def advanced_parameters() -> list[QgsProcessingParameterDefinition]:
    metres = Qgis.ProcessingNumberParameterType.Double
    return [
        QgsProcessingParameterNumber("SPACING", "Metres between stations", metres, 50, minValue=1),
        QgsProcessingParameterNumber("SEGMENT", "Metres in a segment", metres, 100, minValue=1),
        QgsProcessingParameterNumber("MAX_OFFSET", "Most metres from camera to centreline", metres, 25, minValue=1),
        QgsProcessingParameterNumber("BUDGET", "Most Street View images to pay for", defaultValue=10_000, minValue=0),
        QgsProcessingParameterAuthConfig("STREETVIEW_SECRET", "Street View signing secret", optional=True),
        QgsProcessingParameterString("SERVER", "Model server (URL ending in /v1)", optional=True),
        QgsProcessingParameterAuthConfig("SERVER_KEY", "Model server key", optional=True),
        QgsProcessingParameterString("PROFILE", "Profile of the served model", optional=True),
        QgsProcessingParameterFile("PROMPT", "Instruction file", optional=True),
        QgsProcessingParameterBoolean("OPERATING_POINT", "Apply the model's operating point", False),
        QgsProcessingParameterBoolean("OVERWRITE", "Overwrite: drop answers that this run does not use", False),
    ]
