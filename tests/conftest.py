import pytest
from hypothesis import settings

from egarsa import web
from tests.support.samples import Recorder

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_live_services(monkeypatch):
    for name in web.SECRETS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(web, "BACKOFF_S", 0)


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
