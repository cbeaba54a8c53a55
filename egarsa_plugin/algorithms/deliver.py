"""`egarsa:rank`, `egarsa:export` and `egarsa:report`: what planners get from a results file."""

from __future__ import annotations

import json
import secrets
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterEnum,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
    QgsProject,
)

from ..layers import crs_text, has_own_datum_shift
from ..results import Results, Row
from ..words import CATEGORIES, hazard_names, level_name, tr
from .base import Parameters
from .on_results import ChangingAlgorithm, ResultsAlgorithm
from .parameters import DOUBLE

LAYERS = ("segments", "stretches", "frames", "spots")
MIN_RISKS = ("High", "Medium", "Low", "any")


def layer_names() -> list[str]:
    return [tr("Segments"), tr("Sites (stretches)"), tr("Frames"), tr("Spots")]


def min_risk_names() -> list[str]:
    return [level_name("High"), tr("Medium or worse"), tr("Low or worse"), tr("Everything, assessed or not")]


def export_filter() -> str:
    zipped = tr("Zipped shapefile")
    others = (
        "GeoPackage (*.gpkg);;GeoJSON (*.geojson);;KML (*.kml);;CSV (*.csv);;"
        "Excel (*.xlsx);;HTML (*.html);;GPX (*.gpx);;" + tr("Field project") + " (*.qgs)"
    )
    return f"Shapefile (*.shp);;{zipped} (*.zip);;{others}"


class FilteredAlgorithm(ResultsAlgorithm):
    """An export and the report choose their sites in the same way."""

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        given = parameters.get("INPUT")
        is_a_path = isinstance(given, str) and Path(given).is_file()
        layer = None if is_a_path else self.parameterAsVectorLayer(parameters, "INPUT", context)
        if layer and layer.subsetString():
            feedback.pushWarning(tr("The layer's own filter does not apply here. Choose the rows with the options."))
        return super().prepareAlgorithm(parameters, context, feedback)

    def add_filters(self) -> None:
        hazards = list(hazard_names().values())
        self.add(
            QgsProcessingParameterNumber(
                "PRIORITY", tr("Only this priority or a more urgent one"), optional=True, minValue=1, maxValue=4
            ),
            QgsProcessingParameterNumber("TOP", tr("Only the first N sites"), optional=True, minValue=1),
            QgsProcessingParameterNumber("TOP_KM", tr("Only the first K kilometres"), DOUBLE, optional=True),
            QgsProcessingParameterEnum(
                "HAZARD", tr("With any of these hazards"), hazards, allowMultiple=True, optional=True
            ),
            QgsProcessingParameterString("ROAD", tr("On this road"), optional=True),
            QgsProcessingParameterString("WHERE", tr("With a field's value (crashes>0)"), optional=True),
        )
        self.add(QgsProcessingParameterString("SITES", tr("Only these site ids"), optional=True), advanced=True)

    def filters(self, parameters: Parameters, context: QgsProcessingContext, scratch: str) -> list[str]:
        options = self.options(["PRIORITY", "TOP", "TOP_KM", "ROAD", "WHERE"], parameters, context)
        if parameters.get("HAZARD") not in (None, ""):
            categories = list(CATEGORIES.values())
            options += [f"--hazard={categories[i]}" for i in self.parameterAsEnums(parameters, "HAZARD", context)]
        if sites := self.parameterAsString(parameters, "SITES", context):
            Path(scratch, "sites.txt").write_text(sites.replace(",", " "), "utf-8")
            options.append(f"--sites-file={Path(scratch, 'sites.txt')}")
        return options


class RankAlgorithm(ChangingAlgorithm):
    def name(self) -> str:
        return "rank"

    def displayName(self) -> str:
        return tr("Rank sites")

    def shortHelpString(self) -> str:
        return tr(
            "Every audit ranks its sites. This changes the longest site, or weights the ranking by a numeric "
            "field of the roads, such as traffic. The results file keeps both settings."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.add(
            QgsProcessingParameterNumber("WINDOW", tr("Most metres in a site"), DOUBLE, 500),
            QgsProcessingParameterField("WEIGHT_FIELD", tr("Field to weight by"), None, "INPUT", optional=True),
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Stretches")))

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        arguments = ["rank", str(self.path), *self.options(["WINDOW"], parameters, context)]
        # An empty field takes the weight off. One that is left out keeps it.
        if "WEIGHT_FIELD" in parameters:
            arguments.append(f"--weight-field={self.parameterAsString(parameters, 'WEIGHT_FIELD', context)}")
        done = self.engine.require(arguments, feedback)
        return {"OUTPUT": str(self.path), "COUNT": done["count"]}


class ExportAlgorithm(FilteredAlgorithm):
    def name(self) -> str:
        return "export"

    def displayName(self) -> str:
        return tr("Export priority road")

    def shortHelpString(self) -> str:
        return tr(
            "Writes a part of a results file in the format that the extension names. The imagery's credits and dates, "
            "the model's name and scope, and the kilometres not assessed go with it. A shapefile also gets a style, a "
            "field dictionary, and a table of the text that did not fit."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.add(QgsProcessingParameterEnum("LAYER", tr("Rows"), layer_names(), defaultValue=0))
        self.add_filters()
        self.add(
            QgsProcessingParameterEnum(
                "MIN_RISK", tr("Risk (without a priority: High)"), min_risk_names(), optional=True
            ),
            QgsProcessingParameterCrs("CRS", tr("CRS, if not the road layer's own"), optional=True),
            QgsProcessingParameterBoolean("OVERWRITE", tr("Replace an existing file"), False),
            QgsProcessingParameterFileDestination("OUTPUT", tr("Export"), export_filter()),
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Rows written")))

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        output = Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)).resolve()
        arguments = ["export", str(self.path), f"--output={output}"]
        arguments.append(f"--layer={LAYERS[self.parameterAsEnum(parameters, 'LAYER', context)]}")
        arguments += self.chosen("MIN_RISK", MIN_RISKS, parameters, context)
        if (crs := self.parameterAsCrs(parameters, "CRS", context)).isValid():
            if has_own_datum_shift(crs, context):
                message = tr(
                    "The project has its own datum transformation for {0}. Export in WGS 84, and reproject that."
                )
                raise QgsProcessingException(message.format(crs.authid()))
            arguments.append(f"--crs={crs_text(crs)}")
        with tempfile.TemporaryDirectory(prefix="egarsa") as scratch:
            arguments += [
                *self.filters(parameters, context, scratch),
                *self.options(["OVERWRITE"], parameters, context),
            ]
            return {"OUTPUT": str(output), "COUNT": self.engine.require(arguments, feedback)["count"]}


class ReportAlgorithm(FilteredAlgorithm):
    def name(self) -> str:
        return "report"

    def displayName(self) -> str:
        return tr("Report on the first sites")

    def shortHelpString(self) -> str:
        return tr(
            "Writes a PDF for a meeting: two pages with the decision, a sheet for each of the first sites, and an "
            "appendix. Its print layout is added to the project, where you can edit it; without a project, it is saved "
            "beside the PDF as a .qgz file."
        )

    def flags(self) -> Qgis.ProcessingAlgorithmFlags:
        # Layouts belong to the main thread.
        return super().flags() | Qgis.ProcessingAlgorithmFlag.NoThreading

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.add_filters()
        self.add(
            QgsProcessingParameterString("TITLE", tr("Title"), tr("Road safety screening")),
            QgsProcessingParameterNumber(
                "SHEETS", tr("Sites that get a sheet"), defaultValue=10, minValue=0, maxValue=500
            ),
            QgsProcessingParameterMapLayer("BACKGROUND", tr("Background layer for the maps"), optional=True),
            QgsProcessingParameterBoolean("OVERWRITE", tr("Replace an existing file"), False),
            QgsProcessingParameterFileDestination("OUTPUT", tr("Report"), "PDF (*.pdf)"),
        )
        self.addOutput(QgsProcessingOutputString("LAYOUT", tr("Name of the layout")))

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        output = Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)).resolve()
        files = [output] if context.project() else [output, output.with_suffix(".qgz")]
        if output.suffix.lower() != ".pdf":
            raise QgsProcessingException(tr("The report's name must end in .pdf."))
        for taken in filter(Path.exists, [] if self.parameterAsBoolean(parameters, "OVERWRITE", context) else files):
            raise QgsProcessingException(tr("{0} exists. Choose another name, or allow replacing it.").format(taken))
        # The layout's maps are drawn from a copy, so that they still agree with its text after later reviews.
        copy = output.with_name(f"{output.stem}_{time.strftime('%Y%m%d_%H%M%S')}_{secrets.token_hex(2)}.gpkg")
        facts = self.engine.require(["report-facts", str(self.path), f"--copy={copy}"], feedback)
        try:
            return self._write(Results(copy), facts, files, parameters, context, feedback)
        except QgsProcessingException:
            with suppress(OSError):
                copy.unlink()
            raise

    def _write(
        self,
        results: Results,
        facts: Row,
        files: list[Path],
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> Parameters:
        from ..report.document import Report

        output, project = files[0], context.project() or QgsProject()
        background = self.parameterAsLayer(parameters, "BACKGROUND", context)
        report = Report(results, project, background, self._chosen_sites(results, parameters, context, feedback), facts)
        report.build(
            self.parameterAsString(parameters, "TITLE", context), self.parameterAsInt(parameters, "SHEETS", context)
        )
        report.save(output)
        if missing := report.pages.missing_letters():
            feedback.pushWarning(
                tr(
                    "No font on this computer has the letters {0}, so they are printed as boxes. Install one that does."
                ).format(missing[:10])
            )
        if not context.project() and not project.write(str(files[1])):
            raise QgsProcessingException(project.error())
        return {"OUTPUT": str(output), "LAYOUT": report.name}

    def _chosen_sites(
        self, results: Results, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> set[str] | None:
        """Returns the ids of the sites that an export with these filters would hold, or None without filters."""
        with tempfile.TemporaryDirectory(prefix="egarsa") as scratch:
            if not (filters := self.filters(parameters, context, scratch)):
                return None
            path = Path(scratch, "sites.geojson")
            self.engine.require(
                ["export", str(results.path), f"--output={path}", "--layer=stretches", *filters], feedback
            )
            return {feature["properties"]["site_id"] for feature in json.loads(path.read_bytes())["features"]}
