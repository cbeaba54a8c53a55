import os
import re
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from egarsa.errors import Cancelled, InputError
from egarsa.feedback import Feedback
from egarsa.io.digest import digest, file_digest
from egarsa.io.paths import cache_folder
from egarsa.model.factory import open_auditor
from egarsa.model.files import content_digest
from egarsa.model.hub import check_disk, fetch_base
from egarsa.model.options import ModelOptions
from egarsa.model.profile import Profile
from tests.support.samples import Recorder, noise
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
    faults = [Reply(weights, cut_at=500_000), Reply(b"", 503)]
    published.fault = lambda request: faults.pop(0) if is_weights(request) and faults else None
    done = egarsa("download", "-o", tmp_path / "model")
    assert done.returncode == 0 and "Downloading Qwen/Qwen3-VL-8B-Instruct (MB)" in done.stderr, done.stderr
    ranges = [request.headers["Range"] for request in published.requests if is_weights(request)]
    assert ranges == [None, "bytes=499999-", "bytes=499999-"]

    # The cache serves when the hub does not.
    published.fault = lambda request: Reply(b"", 403)
    assert egarsa("download", "-o", tmp_path / "again").returncode == 0

    shutil.rmtree(tmp_path / "hf")
    shutil.rmtree(cache_folder())
    copy = shutil.move(tmp_path / "model", tmp_path / "offline site")
    auditor = open_auditor(ModelOptions(str(copy), "cpu"), feedback)
    assert auditor.provenance.model == "eg-arsa" and auditor.audit([noise(0)])[0].audit
    assert auditor.provenance.weights == content_digest(qwen, Feedback())
    with pytest.raises(InputError, match="only NF4"):
        open_auditor(ModelOptions(str(copy), "cpu", precision="full"), feedback)


@pytest.mark.parametrize("no_links", ["", "1"])
def test_weights_are_stored_once_and_known_by_their_content(published, qwen, tmp_path, monkeypatch, no_links):
    if os.environ.get("HF_HUB_DISABLE_SYMLINKS") and not no_links:
        pytest.skip("this system has no symbolic links")
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", no_links)
    assert egarsa("download", "-o", tmp_path / "model", "--precision", "full").returncode == 0
    weights = (qwen / "model.safetensors").read_bytes()
    stored = [path for path in (tmp_path / "hf").rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.read_bytes() == weights for path in stored) == 1
    (snapshot,) = (tmp_path / "hf").glob("hub/models--Qwen*/snapshots/*")
    assert (snapshot / "model.safetensors").is_symlink() != bool(no_links)
    assert (
        content_digest(snapshot, Feedback())
        == content_digest(tmp_path / "model" / "base", Feedback())
        == content_digest(qwen, Feedback())
    )


def test_a_bare_model_with_no_profile_downloads(published, tmp_path):
    done = egarsa("download", "--model", "Qwen/Qwen3-VL-8B-Instruct", "-o", tmp_path / "model")
    assert done.returncode == 0, done.stderr
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == ["base", "profile.json"]


def test_a_damaged_download_is_not_kept(published, tmp_path):
    published.fault = lambda request: Reply(b"garbage") if is_weights(request) else None
    assert "damaged" in egarsa("download", "-o", tmp_path / "model").stderr
    assert not any(path.read_bytes() == b"garbage" for path in (tmp_path / "hf").rglob("*") if path.is_file())


def test_a_download_must_match_its_hash_to_the_last_digit(hub, tmp_path):
    def named_wrongly(request):
        reply = hub.reply(request)
        if request.path.endswith("/model.safetensors"):
            name = reply.headers["ETag"].strip('"')
            reply.headers["ETag"] = f'"{name[:-1]}{int(name[-1] == "0")}"'
        return reply

    hub.repositories["own/base"] = {"config.json": b"{}", "model.safetensors": b"a" * 3_000_000}
    hub.fault = named_wrongly
    assert "A downloaded file was damaged" in egarsa("download", "--model", "own/base", "-o", tmp_path / "m").stderr


def test_an_unknown_model_names_the_remedies(hub, tmp_path):
    done = egarsa("download", "--model", "no/such-model", "-o", tmp_path / "model")
    assert done.returncode == 2 and "Check the name" in done.stderr


def test_a_full_disk_is_refused(tmp_path):
    with pytest.raises(InputError, match="HF_HOME"):
        check_disk(tmp_path, 10**16, "eg-arsa")


def test_a_later_commit_and_a_freed_original_cost_no_second_download(published, tmp_path):
    assert egarsa("download", "-o", tmp_path / "first").returncode == 0
    published.COMMIT = "b" * 40
    assert egarsa("download", "-o", tmp_path / "second", "--precision", "full").returncode == 0
    assert [path.name for path in (tmp_path / "hf").glob("hub/models--Qwen*/snapshots/*")] == ["a" * 40]
    assert egarsa("cache", "--drop-originals").returncode == 0 and not list((tmp_path / "hf").glob("hub/models--Qwen*"))
    assert egarsa("download", "-o", tmp_path / "third").returncode == 0
    assert sum(map(is_weights, published.requests)) == 1


def test_the_adapter_stays_as_it_was_after_a_later_commit_until_its_record_is_deleted(published, tmp_path):
    def download(name):
        done = egarsa("download", "-o", tmp_path / name)
        return (tmp_path / name / "adapter" / "adapter_model.safetensors").read_bytes(), done.stderr

    first, _ = download("first")
    published.COMMIT = "b" * 40
    published.repositories["Thamed-Chowdhury/eg-arsa-qwen3vl-8b-lora"]["adapter_model.safetensors"] = b"other weights"
    second, said = download("second")
    published.fault = lambda request: Reply(b"", 403)
    assert first == second == download("offline")[0]
    published.fault = lambda request: None
    Path(re.search(r"For the new version, delete (.+)\.", said)[1]).unlink()
    assert download("third")[0] == b"other weights"


@pytest.mark.parametrize(
    ("folders", "cause"), [(["final/"], None), (["one/", "two/"], "several adapters: one, two"), ([], "not a PEFT")]
)
def test_the_adapter_is_found_or_refused_before_the_base_is_downloaded(published, tmp_path, folders, cause):
    name = "Thamed-Chowdhury/eg-arsa-qwen3vl-8b-lora"
    held = published.repositories[name]
    published.repositories[name] = {"README.md": b""} | {f + n: c for f in folders for n, c in held.items()}
    done = egarsa("doctor", "--device", "cpu")
    assert (cause or "eg-arsa fits") in done.stdout and not any(map(is_weights, published.requests)), done.stderr


CHECKING = "Checking the model's files (MB)"


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, feedback):
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(b"a" * 3_000_000)
    first = content_digest(tmp_path, feedback)
    assert first == digest({weights.name: file_digest(weights)}) == content_digest(tmp_path, feedback)
    assert feedback.steps == [(CHECKING, done, 3) for done in (1, 2, 3)]
    weights.write_bytes(b"b" * 3_000_000)
    assert content_digest(tmp_path, feedback) != first


def test_hashing_can_be_cancelled_within_a_file_and_remembers_nothing_of_it(tmp_path, feedback, monkeypatch):
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(b"a" * 3_000_000)
    monkeypatch.setattr(feedback, "progress", lambda *_: feedback.cancelled.set())
    with pytest.raises(Cancelled):
        content_digest(tmp_path, feedback)
    assert content_digest(tmp_path, Feedback()) == digest({weights.name: file_digest(weights)})


def steps_to_identify(base):
    feedback = Recorder()
    content_digest(fetch_base(Profile(name=base, base=base), feedback), feedback)
    return feedback.steps


@pytest.mark.parametrize("no_links", ["", "1"])
def test_a_fresh_download_is_hashed_once(hub, monkeypatch, no_links):
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", no_links or os.environ.get("HF_HUB_DISABLE_SYMLINKS", ""))
    hub.repositories["own/base"] = {"config.json": b"{}", "model.safetensors": b"a" * 3_000_000}
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        steps = child.submit(steps_to_identify, "own/base").result()
    assert [done for stage, done, _ in steps if stage == CHECKING] == [1, 2, 3]


def test_damage_is_found_before_a_model_is_copied_passed_or_its_original_deleted(published, tmp_path):
    def damage(folder, pattern):
        path = next(folder.glob(pattern)).resolve()
        path.chmod(0o644), path.write_bytes(path.read_bytes()[:-4] + b"dirt")
        return path

    assert egarsa("download", "-o", tmp_path / "first").returncode == 0
    damage(tmp_path, "first/base/*.safetensors")
    assert "missing or damaged" in egarsa("doctor", "--model", tmp_path / "first", "--device", "cpu").stdout
    kept = damage(cache_folder(), "nf4/*/*.safetensors")
    assert "missing or damaged" in egarsa("cache", "--drop-originals").stderr
    shutil.rmtree(kept.parent)
    # Without links, as on most Windows machines, the cache does not keep a file's hash.
    if not os.environ.get("HF_HUB_DISABLE_SYMLINKS"):
        original = damage(tmp_path, "hf/hub/models--Qwen*/snapshots/*/model.safetensors")
        assert f"{original} is damaged" in egarsa("download", "-o", tmp_path / "second").stderr
        assert f"{original} is damaged" in egarsa("merge", "-o", tmp_path / "second").stderr
        original.unlink()
    assert egarsa("download", "-o", tmp_path / "second").returncode == 0
