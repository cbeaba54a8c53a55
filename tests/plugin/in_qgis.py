"""Scenarios that run inside QGIS's Python: `in_qgis.py SCENARIO SETTINGS`. Each prints what it saw as JSON."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import warnings
from itertools import accumulate
from pathlib import Path

import qgis.core
import qgis.gui
from qgis.core import (
    QgsApplication,
    QgsAuthMethodConfig,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsExpression,
    QgsExpressionContext,
    QgsExpressionContextUtils,
    QgsFeature,
    QgsGeometry,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsNetworkAccessManager,
    QgsPointXY,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProject,
    QgsRectangle,
    QgsRenderContext,
    QgsSettings,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize


def run(parameters, feedback=None):
    """As the algorithm's dialog does it, loading the results."""
    from processing.gui.Postprocessing import handleAlgorithmResults

    algorithm = QgsApplication.processingRegistry().createAlgorithmById("egarsa:audit")
    context, feedback = QgsProcessingContext(), feedback or QgsProcessingFeedback()
    context.setProject(QgsProject.instance())
    algorithm.run(parameters, context, feedback, catchExceptions=False)
    handleAlgorithmResults(algorithm, context, feedback)


def colours(layer):
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    renderer.startRender(context, layer.fields())
    seen = []
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        seen.append(
            [symbol.symbolLayers()[-1].color().name() for symbol in renderer.symbolsForFeature(feature, context)]
        )
    renderer.stopRender(context)
    return seen


def drawn_widths(path, scales):
    """At each scale, the millimetres across a road that runs east."""
    layer, settings, widths = QgsVectorLayer(f"{path}|layername=segments"), QgsMapSettings(), []
    settings.setLayers([layer])
    settings.setDestinationCrs(QgsCoordinateReferenceSystem("EPSG:32646"))
    settings.setOutputSize(QSize(100, 100))
    settings.setOutputDpi(254)
    middle = settings.fullExtent().center()
    for scale in scales:
        settings.setExtent(QgsRectangle.fromCenterAndSize(middle, scale / 100, scale / 100))
        settings.setExpressionContext(QgsExpressionContext([QgsExpressionContextUtils.mapSettingsScope(settings)]))
        job = QgsMapRendererSequentialJob(settings)
        job.start()
        job.waitForFinished()
        widths.append(sum(job.renderedImage().pixelColor(50, y).green() < 128 for y in range(100)) / 10)
    return widths


def selection(parameters, lines):
    """A layer in UTM with awkward fields. First one road; then, with results open, also an unsaved one."""
    roads = QgsVectorLayer("LineString?crs=EPSG:32646&field=fid:string&field=risk:string", "roads", "memory")
    for name, line in lines.items():
        feature = QgsFeature(roads.fields())
        feature.setGeometry(QgsGeometry.fromWkt(line))
        feature.setAttributes([name, "mine"])
        roads.dataProvider().addFeature(feature)
    project = QgsProject.instance()
    project.addMapLayer(roads)
    roads.selectByIds([1])
    chosen = {"INPUT": QgsProcessingFeatureSourceDefinition(roads.id(), True), "ROAD_FIELD": "fid"}
    run(parameters | chosen)
    (segments,), (frames,) = project.mapLayersByName("Segments"), project.mapLayersByName("Frames")
    seen = {
        "segments": colours(segments),
        "frames": colours(frames),
        "aliases": [
            layer.attributeAlias(layer.fields().indexOf(name))
            for layer, name in ((segments, "h_busstop"), (project.mapLayersByName("Hazards")[0], "observed"))
        ],
        "read_only": segments.readOnly(),
        "legend": " ".join(item.label() for item in segments.renderer().legendSymbolItems()),
    }
    roads.startEditing()
    roads.addFeature(feature)
    roads.deleteFeature(2)
    roads.selectAll()
    run(parameters | chosen | {"ROAD_FIELD": None})
    tree = [
        [group.name(), [layer.name() for layer in group.findLayers()]] for group in project.layerTreeRoot().findGroups()
    ]
    return seen | {"tree": tree, "roads": [feature["road"] for feature in segments.getFeatures()]}


def cancel(parameters):
    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(
        lambda percent: Path(parameters["OUTPUT"]).exists() and percent and feedback.cancel()
    )
    try:
        run(parameters, feedback)
    except QgsProcessingException as error:
        return str(error)


def stored_key(parameters, key):
    manager = QgsApplication.authManager()
    manager.setPasswordHelperEnabled(False)
    manager.setMasterPassword("test", True)
    config = QgsAuthMethodConfig("Basic")
    config.setName("Street View")
    config.setConfig("password", key)
    manager.storeAuthenticationConfig(config)
    feedback = QgsProcessingFeedback()
    run(parameters | {"STREETVIEW_KEY": config.id()}, feedback)
    return feedback.textLog()


def environment():
    from egarsa_plugin.environment import engine_environment

    proxy = {
        "Enabled": True,
        "Type": "HttpProxy",
        "Host": "127.0.0.1",
        "Port": "3128",
        "User": "me",
        "Password": "p@ss",
    }
    for name, value in proxy.items():
        QgsSettings().setValue(f"proxy/proxy{name}", value)
    QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()
    seen = engine_environment()
    QgsSettings().remove("proxy")
    return {
        "names": list(seen),
        "proxy": seen["https_proxy"],
        "imported": [m for m in ("egarsa", "torch", "geopandas") if m in sys.modules],
    }


def words():
    from egarsa_plugin import results, words

    shared = {"categories": words.CATEGORIES, "colours": words.COLOURS, "grey": words.GREY}
    return shared | {"names": list(words.hazard_names().values()), "format": results.FORMAT_VERSION}


def fill_in_field_project(path):
    project = QgsProject.instance()
    assert project.read(path)
    sites, places = (project.mapLayersByName(name)[0] for name in ("Sites", "Other places"))
    form, fields = sites.editFormConfig(), sites.fields()
    seen = {
        "widget": [sites.editorWidgetSetup(fields.indexOf("verdict")).type(), project.crs().authid()],
        "locked": [form.readOnly(fields.indexOf(name)) for name in ("site_id", "verdict")],
        "photos": [Path(path).parent.joinpath(site["photo"]).is_file() for site in sites.getFeatures()],
    }
    sites.startEditing()
    for site, verdict in zip(sites.getFeatures(), ("confirmed", "dismissed"), strict=True):
        site["verdict"], site["date"], site["note"] = verdict, "2026-03-14", site["chainage"]
        sites.updateFeature(site)
    places.startEditing()
    place = QgsFeature(places.fields())
    place["verdict"] = "confirmed"
    place.setGeometry(QgsGeometry.fromPointXY(next(sites.getFeatures()).geometry().asPolyline()[0].project(0.0045, 90)))
    places.addFeature(place)
    assert sites.commitChanges() and places.commitChanges()
    return seen


def report_on_a_full_disk(results, path):
    """Returns at how many of 20 sizes of the disk the report was refused."""
    from egarsa_plugin.engine import Engine
    from egarsa_plugin.report.document import Report
    from egarsa_plugin.results import Results

    copy = Path(path).with_name("copy.gpkg")
    facts = Engine().require(["report-facts", results, f"--copy={copy}"], QgsProcessingFeedback())
    report = Report(Results(copy), QgsProject.instance(), None, None, facts)
    report.build("A report", 1)
    report.save(whole := Path(path).with_name("whole.pdf"))
    limits, refused = resource.getrlimit(resource.RLIMIT_FSIZE), 0
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    for step in range(20):
        resource.setrlimit(resource.RLIMIT_FSIZE, (whole.stat().st_size * step // 20, limits[1]))
        try:
            report.save(Path(path))
        except QgsProcessingException:
            refused += 1
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    return refused


def save_model(path):
    """As the model designer would: each step takes the output of the one before."""
    source, model = QgsProcessingModelChildParameterSource, QgsProcessingModelAlgorithm("chain", "")
    before = None
    for name, values in json.loads(Path(path).with_suffix(".json").read_text("utf-8")):
        step = QgsProcessingModelChildAlgorithm(f"egarsa:{name}")
        step.setChildId(name)
        for key, value in values.items():
            step.addParameterSources(key, [source.fromStaticValue(value)])
        if before:
            step.addParameterSources(
                "INPUT", [source.fromChildOutput(before, "RESULTS" if before == "works" else "OUTPUT")]
            )
        model.addChildAlgorithm(step)
        before = name
    return model.toFile(path)


def map_tip(path):
    layer = QgsVectorLayer(f"{path}|layername=segments")
    context = layer.createExpressionContext()
    context.setFeature(layer.getFeature(1))
    return QgsExpression.replaceExpressionText(layer.mapTipTemplate(), context)


def read_back(paths):
    seen = []
    for layer in map(QgsVectorLayer, paths):
        first = next(layer.getFeatures())
        # Where GDAL is built without libkml, as in Debian, it reads only a placemark's name and description.
        road = first["Name"].split(" 0+")[0] if layer.fields().names() == ["Name", "Description"] else first["road"]
        seen.append({"count": layer.featureCount(), "crs": layer.crs().authid(), "road": road})
        if layer.crs().isValid():
            back = QgsCoordinateTransform(layer.crs(), QgsCoordinateReferenceSystem("EPSG:4326"), QgsProject.instance())
            seen[-1] |= {
                "colours": colours(layer),
                "start": list(back.transform(QgsPointXY(first.geometry().vertexAt(0)))),
            }
    return seen


def filtered_and_shifted(parameters, roads):
    """A filtered SpatiaLite layer, in a project whose datum transformation moves it 1,000 m along the X axis."""
    project, source = QgsProject.instance(), QgsVectorLayer(roads)
    database = str(Path(roads).with_suffix(".sqlite"))
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.datasourceOptions, options.layerName = "SQLite", ["SPATIALITE=YES"], "roads"
    QgsVectorFileWriter.writeAsVectorFormatV3(source, database, project.transformContext(), options)
    layer = project.addMapLayer(
        QgsVectorLayer(f"dbname='{database}' table=\"roads\" (geometry)", "roads", "spatialite")
    )
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:4682"))
    layer.setSubsetString("ref = 'N2'")
    shift = (
        "+proj=pipeline +step +proj=unitconvert +xy_in=deg +xy_out=rad +step +proj=cart +step +proj=helmert +x=-1000 "
        "+step +inv +proj=cart +step +proj=unitconvert +xy_in=rad +xy_out=deg"
    )
    transforms = project.transformContext()
    transforms.addCoordinateOperation(layer.crs(), QgsCoordinateReferenceSystem("EPSG:4326"), shift)
    project.setTransformContext(transforms)
    run(parameters | {"INPUT": layer.id(), "ROAD_FIELD": "ref"})
    return layer.providerType()


def read_during_a_write(results):
    from egarsa_plugin.environment import engine_environment
    from egarsa_plugin.results import Results

    def risks():
        assert reader.geometry("frames", reader.first_frame()).asWkt() == first
        return [row["risk"] for row in reader.rows("segments")]

    reader = Results(Path(results))
    first = next(reader.layer("frames").getFeatures()).geometry().asWkt()
    seen = [risks()]
    writing = """
import sys
from egarsa.results.store.geopackage import GeoPackage
package = GeoPackage(sys.argv[1])
for risk in ("Low", "Medium"):
    with package.transaction():
        package.db.execute("UPDATE segments SET risk = ?", [risk])
        input("\\n")
package.close()
"""
    python = os.environ["EGARSA_PYTHON"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [python, "-I", "-c", writing, results], env=engine_environment(), bufsize=0, **pipes
    ) as engine:
        for _ in range(2):
            engine.stdout.readline()
            seen.append(risks())
            engine.stdin.write(b"\n")
    return [*seen, risks()]


def read_an_archive(results):
    """The file is in WAL mode in a folder that cannot be written to, and then it is out of reach."""
    from egarsa_plugin.results import Results

    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(results, folder))
        path.chmod(0o444), path.parent.chmod(0o555)
        # Permissions do not bind the root user.
        os.seteuid(user or 65534)
        try:
            reader = Results(path)
            frame = reader.first_frame()
        finally:
            os.seteuid(user)
    return [frame["risk"], reader.row("frames", fid=frame["fid"]), reader.geometry("frames", frame).isNull()]


def variables_under_osgeo4w(variables):
    from egarsa_plugin.environment import engine_environment

    os.environ.update(variables)
    return {name: engine_environment().get(name) for name in variables}


def deprecated_names(folder):
    """The classes of QGIS, and the members of classes, that this code names and that QGIS's own docs deprecate."""

    def is_deprecated(member):
        # One overload or constructor may be deprecated alone. A call of that raises a warning, which fails a test.
        overloads = re.split(r"\n(?=\w+\(.*\)(?: -> .*)?\n)", member.__doc__ or "")
        chosen = overloads[:1] if isinstance(member, type) else overloads
        return all(re.search(r"^\.\. deprecated::", text, re.MULTILINE) for text in chosen)

    known = vars(qgis.core) | vars(qgis.gui)
    code = "".join(path.read_text("utf-8") for path in Path(folder).rglob("*.py") if "engine-source" not in path.parts)
    found = set()
    for name in re.findall(r"\bQg(?:s[A-Z]\w+|is)\b(?:\.\w+)*", code):
        parts = name.split(".")
        steps = accumulate(parts[1:], getattr, initial=known[parts[0]])
        if any(map(is_deprecated, steps)):
            found.add(name)
    return sorted(found)


def main(scenario, settings):
    from processing.core.Processing import Processing

    Processing.initialize()
    sys.path.insert(0, str(Path(os.environ["QGIS_CUSTOM_CONFIG_PATH"], "profiles/default/python/plugins")))
    import egarsa_plugin

    warnings.filterwarnings("error", category=DeprecationWarning, module="egarsa_plugin")
    plugin = egarsa_plugin.classFactory(None)
    # As when it is upgraded in a running QGIS.
    plugin.initGui()
    plugin.unload()
    plugin.initGui()
    print(json.dumps(globals()[scenario](**json.loads(settings))), flush=True)
    QgsProject.instance().clear()
    plugin.unload()


if __name__ == "__main__":
    application = QgsApplication([], True)
    application.initQgis()
    main(*sys.argv[1:])
    application.exitQgis()
