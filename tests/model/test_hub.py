import shutil

import pytest

from egarsa.errors import InputError
from egarsa.model.auditor import ModelOptions, open_auditor
from egarsa.model.hub import check_disk, content_digest
from tests.support.samples import noise
from tests.support.servers import Reply
from tests.support.site import egarsa


@pytest.fixture
def published(hub, qwen, qwen_adapter):
    """The tiny weights under the default model's names."""
    for name, folder in (
        ("Qwen/Qwen3-VL-8B-Instruct", qwen),
        ("Thamed-Chowdhury/eg-arsa-qwen3vl-8b-lora", qwen_adapter),
    ):
        hub.repositories[name] = {path.name: path.read_bytes() for path in folder.iterdir()}
    return hub


def is_weights(request):
    return request.method == "GET" and request.path.endswith("/model.safetensors")


def test_a_broken_download_resumes_and_its_copy_works_offline(published, qwen, tmp_path, feedback):
    weights = (qwen / "model.safetensors").read_bytes()
    published.fault = lambda request: Reply(weights, cut_at=500_000) if is_weights(request) else None
    broken = egarsa("download", "-o", tmp_path / "model")
    assert broken.returncode == 1 and "again to resume" in broken.stderr
    assert "Downloading Qwen/Qwen3-VL-8B-Instruct (MB)" in broken.stderr

    published.fault = lambda request: None
    assert egarsa("download", "-o", tmp_path / "model").returncode == 0
    assert [request.headers["Range"] for request in published.requests if is_weights(request)] == [
        None,
        "bytes=499999-",
    ]

    # The cache serves when the hub does not.
    published.fault = lambda request: Reply(b"", 403)
    assert egarsa("download", "-o", tmp_path / "again").returncode == 0

    shutil.rmtree(tmp_path / "hf")
    copy = shutil.move(tmp_path / "model", tmp_path / "offline site")
    auditor = open_auditor(ModelOptions(str(copy), "cpu"), feedback)
    assert auditor.provenance.model == "eg-arsa" and auditor.audit([noise(0)])[0].audit


@pytest.mark.parametrize("no_links", ["", "1"])
def test_weights_are_stored_once_and_known_by_their_content(published, qwen, tmp_path, monkeypatch, no_links):
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", no_links)
    assert egarsa("download", "-o", tmp_path / "model").returncode == 0
    weights = (qwen / "model.safetensors").read_bytes()
    files = [path for path in (tmp_path / "hf").rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.read_bytes() == weights for path in files) == 1
    (snapshot,) = (tmp_path / "hf").glob("hub/models--Qwen*/snapshots/*")
    assert (snapshot / "model.safetensors").is_symlink() != bool(no_links)
    assert content_digest(snapshot) == content_digest(tmp_path / "model" / "base") == content_digest(qwen)


def test_a_bare_model_with_no_profile_downloads(published, tmp_path):
    done = egarsa("download", "--model", "Qwen/Qwen3-VL-8B-Instruct", "-o", tmp_path / "model")
    assert done.returncode == 0, done.stderr
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == ["base", "profile.json"]


def test_a_damaged_download_is_not_kept(published, tmp_path):
    published.fault = lambda request: Reply(b"garbage") if is_weights(request) else None
    assert "damaged" in egarsa("download", "-o", tmp_path / "model").stderr
    assert not any(path.read_bytes() == b"garbage" for path in (tmp_path / "hf").rglob("*") if path.is_file())


def test_an_unknown_model_names_the_remedies(hub, tmp_path):
    done = egarsa("download", "--model", "no/such-model", "-o", tmp_path / "model")
    assert done.returncode == 2 and "Check the name" in done.stderr


def test_a_full_disk_is_refused(tmp_path):
    with pytest.raises(InputError, match="HF_HOME"):
        check_disk(tmp_path, 10**16, "eg-arsa")
