import pytest

from tools.package import build_zip
from tools.scratch_qgis import ScratchQgis


@pytest.fixture(scope="session")
def plugin_zip(tmp_path_factory):
    return build_zip(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def qgis(tmp_path_factory, plugin_zip):
    return ScratchQgis(tmp_path_factory.mktemp("qgis"), plugin_zip)


@pytest.fixture
def new_qgis(tmp_path_factory, plugin_zip):
    """With a profile that nothing has used, in an awkward folder."""
    return ScratchQgis(tmp_path_factory.mktemp("qgis") / "ঢাকা (new) profile", plugin_zip)
