import pytest

from tools.package import build_zip
from tools.scratch_qgis import ScratchQgis


@pytest.fixture(scope="session")
def qgis(tmp_path_factory):
    return ScratchQgis(tmp_path_factory.mktemp("qgis"), build_zip(tmp_path_factory.mktemp("dist")))
