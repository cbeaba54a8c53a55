import os

import pytest
from hypothesis import settings
from selenium import webdriver

from egarsa.io import http, retry
from tests.support.catalogues import Mapillary, Panoramax
from tests.support.desktop import program
from tests.support.samples import Recorder
from tests.support.servers import Hub, ModelServer, StreetView
from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the tests of decoding and training run their models")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(autouse=True)
def no_live_services(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("EGARSA_CACHE", str(tmp_path_factory.mktemp("cache")))
    for name in http.secret_names():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(retry, "BACKOFF_S", 0)


@pytest.fixture
def feedback():
    return Recorder()


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    from tests.support.tiny_qwen import save_base

    folder = tmp_path_factory.mktemp("qwen")
    save_base(folder)
    return folder


@pytest.fixture(scope="session")
def qwen_adapter(qwen, tmp_path_factory):
    from tests.support.tiny_qwen import save_adapter

    return save_adapter(qwen, tmp_path_factory.mktemp("adapter"))


@pytest.fixture
def server():
    with ModelServer() as stand_in:
        yield stand_in


@pytest.fixture
def google(monkeypatch):
    with StreetView() as stand_in:
        monkeypatch.setenv("EGARSA_STREETVIEW_URL", stand_in.url)
        monkeypatch.setenv("EGARSA_STREETVIEW_KEY", stand_in.KEY)
        yield stand_in


@pytest.fixture
def mapillary(monkeypatch):
    with Mapillary() as stand_in:
        monkeypatch.setenv("EGARSA_MAPILLARY_URL", stand_in.url)
        monkeypatch.setenv("EGARSA_MAPILLARY_TOKEN", stand_in.TOKEN)
        yield stand_in


@pytest.fixture
def panoramax(monkeypatch):
    with Panoramax() as stand_in:
        monkeypatch.setenv("EGARSA_PANORAMAX_URL", f"{stand_in.url}/api")
        yield stand_in


@pytest.fixture(params=["mapillary", "panoramax"])
def catalogue(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """For child processes: the hub's client reads these variables once, when it is imported."""
    with Hub() as stand_in:
        monkeypatch.setenv("HF_ENDPOINT", stand_in.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_HUB_CACHE", raising=False)
        yield stand_in


@pytest.fixture
def site(tmp_path, server):
    return Site(tmp_path, server)


QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    flags = [*QUIET.split(), f"user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as chrome:
        yield chrome
