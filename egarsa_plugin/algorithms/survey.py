"""`egarsa:plan` and `egarsa:audit`."""

from __future__ import annotations

import tempfile
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterFeatureSource,
    QgsProviderRegistry,
    QgsWkbTypes,
)

from ..declarations import SERVICES
from ..engine import Engine, Event
from ..environment import stored_password
from ..layers import copy_for_engine, crs_text, has_own_datum_shift, load_on_completion, require_saved
from ..options import FOLDER, SERVICE_AT, SOURCES, TABLE, VIDEO, Kind, Option, source_names, survey_options
from ..words import tr
from .base import Algorithm, Parameters
from .parameters import parameter_for


class SurveyAlgorithm(Algorithm):
    def own_options(self) -> list[Option]:
        return [option for option in survey_options() if self.name() == "audit" or not option.audit_only]

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        self.add(QgsProcessingParameterFeatureSource("INPUT", tr("Roads"), [Qgis.ProcessingSourceType.VectorLine]))
        for option in self.own_options():
            self.add(parameter_for(option), advanced=option.advanced)
        self.addOutput(QgsProcessingOutputVectorLayer("SEGMENTS", tr("Segments")))
        self.addOutput(QgsProcessingOutputVectorLayer("FRAMES", tr("Frames")))

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """All that needs the main thread: settings, the master password, and the project's layers."""
        self.engine = Engine()
        for name in (option.name for option in self.own_options() if option.kind is Kind.KEY):
            if config_id := self.parameterAsString(parameters, name, context):
                self.engine.environment[f"EGARSA_{name}"] = stored_password(config_id)

        self.output = Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)).resolve()
        require_saved(self.output, context.project())
        self._refuse_several_layers(parameters["INPUT"])
        self.roads = self.parameterAsSource(parameters, "INPUT", context)
        self.table = self.parameterAsSource(parameters, "PHOTO_TABLE", context)
        self.table_file = self.source_file("PHOTO_TABLE", parameters, context)
        if self.roads is None:
            raise QgsProcessingException(self.invalidSourceError(parameters, "INPUT"))
        # The engine sees only copies, so it cannot tell.
        self.roads_file = self.source_file("INPUT", parameters, context)
        if self.output in (self.roads_file, self.table_file):
            raise QgsProcessingException(tr("The results file holds an input of this audit. Choose another file."))
        return True

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        with tempfile.TemporaryDirectory(prefix="egarsa") as folder:
            imagery = self._imagery(parameters, context, Path(folder))
            roads = copy_for_engine(self.roads, Path(folder, "roads"), context)
            arguments = [self.name(), str(roads), f"--output={self.output}", *imagery]
            # The way back by another datum shift would put the exports beside the road.
            crs = self.roads.sourceCrs()
            arguments.append(f"--export-crs={'EPSG:4326' if has_own_datum_shift(crs, context) else crs_text(crs)}")
            if self.roads_file:
                arguments.append(f"--copy-of={self.roads_file}")
            passed_on = [option.name for option in self.own_options() if option.is_passed_on]
            outcome = self.engine.run([*arguments, *self.options(passed_on, parameters, context)], feedback)
        if outcome.done is None:
            kept = " " + tr("The results so far are in {0}.").format(self.output) if outcome.wrote_results else ""
            raise QgsProcessingException((outcome.error or tr("Cancelled.")) + kept)
        if outcome.error:
            feedback.reportError(outcome.error)
        layers = {name: f"{self.output}|layername={name.lower()}" for name in ("SEGMENTS", "FRAMES")}
        return {"OUTPUT": str(self.output), **layers, **self.figures(outcome.done)}

    def postProcessAlgorithm(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Parameters:
        if context.project():
            load_on_completion(self.output, context)
        return {}

    def figures(self, done: Event) -> Parameters:
        raise NotImplementedError

    def _refuse_several_layers(self, roads: object) -> None:
        """Given a bare path, QGIS would take the file's first layer without a word."""
        if isinstance(roads, str) and Path(roads).is_file():
            layers = (
                QgsProviderRegistry.instance()
                .providerMetadata("ogr")
                .querySublayers(roads, Qgis.SublayerQueryFlag.ResolveGeometryType)
            )
            names = sorted(
                {
                    layer.name()
                    for layer in layers
                    if QgsWkbTypes.geometryType(layer.wkbType()) == Qgis.GeometryType.Line
                }
            )
            if len(names) > 1 and Path(roads).suffix.lower() != ".gpx":
                message = tr(
                    "{0} has several layers. Add one to the project, or write |layername=NAME after the path: {1}."
                )
                raise QgsProcessingException(message.format(roads, ", ".join(names)))

    def _imagery(self, parameters: Parameters, context: QgsProcessingContext, scratch: Path) -> list[str]:
        given = [name for name in SOURCES if name == "IMAGERY" or parameters.get(name) not in (None, "", -1)]
        choices = list(dict.fromkeys(self.parameterAsEnum(parameters, name, context) for name in given))
        folder, video = (self.parameterAsFile(parameters, name, context) for name in ("PHOTO_FOLDER", "VIDEO"))
        sources = {**SERVICE_AT, FOLDER: folder and Path(folder).resolve(), VIDEO: video and Path(video).resolve()}
        options = []
        if TABLE in choices and self.table is None and parameters.get("PHOTO_TABLE"):
            raise QgsProcessingException(self.invalidSourceError(parameters, "PHOTO_TABLE"))
        if TABLE in choices and self.table is not None:
            sources[TABLE] = self.for_engine("PHOTO_TABLE", self.table, parameters, scratch / "photos", context)
            start = (FOLDER not in choices and folder) or (self.table_file and self.table_file.parent)
            options = [f"--photo-folder={start}"] if start else []
        if self.name() == "plan" and choices == [FOLDER] and not folder:
            return []
        for choice in choices:
            if not sources.get(choice):
                raise QgsProcessingException(tr("{0}: choose one, or other imagery.").format(source_names()[choice]))
        return [f"--imagery={sources[choice]}" for choice in choices] + options


class PlanAlgorithm(SurveyAlgorithm):
    def name(self) -> str:
        return "plan"

    def displayName(self) -> str:
        return tr("Plan an audit")

    def shortHelpString(self) -> str:
        return tr(
            "Maps where the roads have imagery, and reports its age, the images to bill, their price and the expected "
            "time. No model is loaded, and nothing is billed. Audit into the same file to fill the map in."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        for name, label in self._outputs().items():
            self.addOutput(QgsProcessingOutputNumber(name, label))

    def figures(self, done: Event) -> Parameters:
        return {name: done["plan"][name.lower()] for name in self._outputs()}

    def _outputs(self) -> dict[str, str]:
        return {
            "LENGTH_KM": tr("Kilometres of road"),
            "COVERED_KM": tr("Kilometres with imagery"),
            "TO_AUDIT": tr("Frames to audit"),
            "TO_BILL": tr("Images to bill"),
            "MOST_USD": tr("Their list price (USD)"),
            "SECONDS": tr("Expected seconds"),
        }


class AuditAlgorithm(SurveyAlgorithm):
    def name(self) -> str:
        return "audit"

    def displayName(self) -> str:
        return tr("Audit road corridor")

    def shortHelpString(self) -> str:
        paragraphs = [
            tr(
                "Stands a station every 50 m along each road, has a vision-language model audit one photo at each, and "
                "maps risk and twelve kinds of hazard. Grey means not assessed, never safe. The map is screening that "
                "tells auditors where to go; it is not a star rating."
            ),
            tr(
                "A table of photos needs a file column, and without geometry also latitude and longitude. A video "
                "needs a GPX track of the same name. Store each key as the password of a Basic authentication."
            ),
            *(tr(service["terms"]) for service in SERVICES.values() if service["terms"]),
            tr(
                "The model eg-arsa was made for rural and suburban roads in Bangladesh. It downloads 17.5 GB and "
                "needs an NVIDIA GPU of 8 GB or more. Otherwise give a model server, or ask for the cpu, which "
                "is far slower. Its authors found that it almost never says Low, and misses a quarter of High "
                "locations."
            ),
            tr("Run again into the same file to go on after a cancel or a failure. No frame is audited twice."),
        ]
        return "\n".join(paragraphs)

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.addOutput(QgsProcessingOutputNumber("FAILED", tr("Frames that failed")))

    def figures(self, done: Event) -> Parameters:
        return {"FAILED": done["counts"]["failed"]}
