"""No QGIS 4 is at hand. `make lint` checks the Qt names, and this checks those of QGIS."""

from tests.plugin.test_algorithm import in_qgis


def test_the_plugin_names_nothing_that_qgis_has_deprecated(qgis, tmp_path):
    (tmp_path / "old.py").write_text("QgsProject.instance().layoutManager\nQgsVectorFileWriter.writeAsVectorFormat")
    assert in_qgis(qgis, "deprecated_names", folder=str(tmp_path)) == ["QgsVectorFileWriter.writeAsVectorFormat"]
    assert in_qgis(qgis, "deprecated_names", folder=str(qgis.plugins / "egarsa_plugin")) == []
