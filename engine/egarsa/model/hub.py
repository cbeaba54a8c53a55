"""Getting a model's files: from a folder as it is, or from the Hugging Face hub through its cache."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hf
from filelock import FileLock
from huggingface_hub import errors as hub_errors
from huggingface_hub.file_download import are_symlinks_supported, repo_folder_name
from huggingface_hub.utils import build_hf_headers, disable_progress_bars

from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.io.digest import digest
from egarsa.io.paths import cache_folder
from egarsa.io.retry import TransientError, with_retries
from egarsa.io.staging import write_text
from egarsa.model import hashes
from egarsa.model.files import MODEL_FILES, check_files
from egarsa.model.profile import ADAPTER_CONFIG, ADAPTER_FILES, GB, PROFILE_FILE, Profile, find_profile

SUBFOLDERS = ["*/*"]
TRIES = 8


def resolve_profile(model: str) -> Profile:
    """The profile of any model name, folder or hub id. A bare adapter or base gets a default one."""
    if profile := find_profile(model):
        return profile
    source = str(Path(model).resolve()) if Path(model).is_dir() else model
    folder = _fetch_settings(source, _commit_in_hand(source, "main") or "main")
    if profile := find_profile(str(folder)):
        if profile.adapter == str(folder.resolve()):
            profile.adapter = source
        return profile
    if (folder / ADAPTER_CONFIG).exists():
        base = json.loads((folder / ADAPTER_CONFIG).read_text("utf-8")).get("base_model_name_or_path")
        if not base:
            raise InputError(f"The adapter {model} does not name its base. Give it a {PROFILE_FILE}.")
        return Profile(name=model, base=base, adapter=source)
    return Profile(name=model, base=source)


def fetch_base_settings(profile: Profile) -> Path:
    """Returns a folder with the base's configuration, and downloads none of its weights."""
    return _fetch_settings(profile.base, _commit_in_hand(profile.base, profile.revision) or profile.revision)


def fetch_base(profile: Profile, feedback: Feedback) -> Path:
    """Stays with the commit that was first downloaded, so that a later one costs no second download."""
    folder = Path(profile.base)
    if not folder.is_dir():
        commit = fetch_base_settings(profile).name
        write_text(_record(profile.base, profile.revision), commit)
        folder = fetch(profile.base, commit, feedback)
    check_files(folder, feedback)
    return folder


def fetch_adapter(profile: Profile, feedback: Feedback) -> Path | None:
    """Returns the adapter's folder, which may be the one subfolder of its repository that holds an adapter."""
    if not profile.adapter:
        return None
    source, record = profile.adapter, _record(profile.adapter, profile.adapter_revision)
    configs = [ADAPTER_CONFIG, f"*/{ADAPTER_CONFIG}"]
    root = fetch(source, profile.adapter_revision, feedback, configs, [])
    # Other weights would end an unfinished audit, and the measured quality would not be theirs.
    if record.exists() and record.read_text() != root.name:
        feedback.info(f"{source} has changed on the hub, and is used as it was. For the new version, delete {record}.")
        root = fetch(source, record.read_text(), feedback, configs, [])
    found = [root] if (root / ADAPTER_CONFIG).exists() else sorted(path.parent for path in root.rglob(ADAPTER_CONFIG))
    if len(found) != 1:
        names = ", ".join(folder.relative_to(root).as_posix() for folder in found)
        raise InputError(
            f"{source} holds several adapters: {names}. Download it, and give the right folder as --model."
            if found
            else f"{source} holds no {ADAPTER_CONFIG}, so it is not a PEFT adapter."
        )
    within = found[0].relative_to(root)
    folder = fetch(source, root.name, feedback, [(within / name).as_posix() for name in ADAPTER_FILES], []) / within
    if not any(folder.glob("adapter_model.*")):
        raise InputError(f"The adapter {source} has its configuration, but no weights.")
    check_files(folder, feedback)
    if not (record.exists() or Path(source).is_dir()):
        write_text(record, root.name)
    return folder


def _fetch_settings(source: str, revision: str) -> Path:
    """The files are chosen from the hub's list: asked for by name, an absent file looks like a failed request."""
    return fetch(source, revision, Feedback(), [PROFILE_FILE, ADAPTER_CONFIG, "config.json"])


def _record(source: str, revision: str) -> Path:
    return cache_folder() / "revisions" / digest(source, revision)


def _commit_in_hand(source: str, revision: str) -> str | None:
    """The commit whose weights this machine has, or has begun to download."""
    if Path(source).is_dir():
        return None
    if _record(source, revision).exists():
        return _record(source, revision).read_text()
    with _reaching(source):
        config = hf.try_to_load_from_cache(source, "config.json", revision=revision)
    snapshot = Path(config).parent if isinstance(config, str) else None
    return snapshot.name if snapshot and any(snapshot.glob("model*.safetensors")) else None


def fetch(
    source: str,
    revision: str,
    feedback: Feedback,
    patterns: list[str] = MODEL_FILES,
    ignore: list[str] = SUBFOLDERS,
    repo_type: str = "model",
) -> Path:
    if Path(source).is_dir():
        return Path(source)
    disable_progress_bars()
    wanted: dict[str, Any] = {"repo_type": repo_type, "allow_patterns": patterns, "ignore_patterns": ignore}
    with _reaching(source):
        try:
            listing = hf.snapshot_download(source, revision=revision, dry_run=True, **wanted)
        except hub_errors.DryRunError:
            return Path(hf.snapshot_download(source, revision=revision, local_files_only=True, **wanted))
        missing = [file for file in listing if file.will_download]
        blobs = Path(hf.constants.HF_HUB_CACHE, repo_folder_name(repo_id=source, repo_type=repo_type), "blobs")
        blobs.mkdir(parents=True, exist_ok=True)
        total = sum(file.file_size for file in missing)
        check_disk(blobs, total - sum(part.stat().st_size for part in blobs.glob("*.part")), source)
        done = 0
        for file in missing:

            def report(size: int, before: int = done) -> None:
                feedback.progress(f"Downloading {source} (MB)", (before + size) // 10**6, total // 10**6)
                feedback.stop_if_cancelled()

            url = hf.hf_hub_url(source, file.filename, repo_type=repo_type, revision=file.commit_hash)
            # Where it cannot link, as on most Windows machines, the hub's client would make a second copy of a blob.
            target = None if are_symlinks_supported(blobs) else Path(file.local_path)
            with_retries(partial(_download, url, blobs, target, report, feedback), TRIES, feedback)
            done += file.file_size
        return Path(hf.snapshot_download(source, revision=revision, **wanted))


def delete_snapshots(repositories: set[str], commits: set[str]) -> int:
    """Deletes these commits of these repositories from the hub's cache, and returns the bytes freed."""
    if not Path(hf.constants.HF_HUB_CACHE).is_dir():
        return 0
    cache = hf.scan_cache_dir()
    # A fork has the same commits, and must stay.
    cache = replace(cache, repos=frozenset(own for own in cache.repos if own.repo_id in repositories))
    held = {revision.commit_hash for repository in cache.repos for revision in repository.revisions}
    deletion = cache.delete_revisions(*(commits & held))
    deletion.execute()
    return deletion.expected_freed_size


def check_disk(folder: Path, needed: int, name: str, variable: str = "HF_HOME") -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{name} needs {needed / GB:.1f} GB of disk in {folder}, and {free / GB:.1f} GB is free. "
            f"Free some, set {variable} to a folder on another disk, or use a model server (--server URL)."
        )


def _download(url: str, blobs: Path, target: Path | None, report: Callable[[int], None], feedback: Feedback) -> None:
    """Puts a file at `target`, or else among the hub cache's blobs, and reports the bytes held so far.

    The hub's own client starts a file again after any interruption, and one file can be 5 GB.
    """
    received = 0
    try:
        blob = blobs / Path(str(hf.get_hf_file_metadata(url).etag)).name
        part, target = blob.with_suffix(".part"), target or blob
        with FileLock(blob.with_suffix(".lock")):
            if not target.exists():
                for chunk_bytes, size in _resume(url, part):
                    received += chunk_bytes
                    report(size)
                _accept(part, target, feedback)
    except (httpx2.TransportError, hub_errors.HfHubHTTPError) as error:
        if isinstance(error, hub_errors.HfHubHTTPError) and error.response.status_code < 500:
            raise
        # A connection that brought a good part of the file does not count against it.
        raise TransientError(tries=0 if received > 10**6 else 1) from error


def _resume(url: str, part: Path) -> Iterator[tuple[int, int]]:
    """Appends to a partial file, and yields each chunk's size with the file's."""
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if part.exists() and part.stat().st_size:
        # This starts one byte back, so that the range is valid even if the file is already whole.
        headers["Range"] = f"bytes={part.stat().st_size - 1}-"
    with hf.get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as reply:
        hf.utils.hf_raise_for_status(reply)
        with part.open("ab") as file:
            resumed = reply.status_code == 206
            file.truncate(file.tell() - 1 if resumed else 0)
            size = file.seek(0, 2)
            for chunk in reply.iter_bytes():
                size += file.write(chunk)
                # A server that starts again each time makes no progress.
                yield len(chunk) if resumed else 0, size


def _accept(part: Path, target: Path, feedback: Feedback) -> None:
    # Large files are named by their SHA-256.
    if len(part.stem) == hashes.SHA256_DIGITS and part.stem != hashes.file_sha256s([part], feedback)[part]:
        part.unlink()
        raise Stopped("A downloaded file was damaged and has been removed. Run the same command again.")
    target.parent.mkdir(parents=True, exist_ok=True)
    hashes.move(part, target)


@contextmanager
def _reaching(source: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.TransportError, TransientError) as error:
        raise Stopped(f"The download of {source} broke off. Run the same command again to resume.") from error
    except (hub_errors.HFValidationError, hub_errors.HfHubHTTPError, hub_errors.EntryNotFoundError) as error:
        raise InputError(
            f"{source} is not a folder, and could not be downloaded from the Hugging Face hub. Check the name and "
            "the connection. At an offline site, give the path of a copy that `egarsa download` made, such as "
            "./eg-arsa."
        ) from error
