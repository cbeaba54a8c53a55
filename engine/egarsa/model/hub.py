"""Getting a model's files: from a folder as it is, or from the Hugging Face hub through its cache."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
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
from egarsa.io.digest import LENGTH, digest, file_digest
from egarsa.model.profile import ADAPTER_CONFIG, GB, PROFILE_FILE, Profile, find_profile

# Weights, configuration and tokenizer from the top folder; no ONNX exports or old checkpoints.
MODEL_FILES = ["*.safetensors", "*.json", "*.jinja", "*.txt", "*.model", "adapter_model.bin"]
SUBFOLDERS = ["*/*"]
SHA256_DIGITS = 64


def resolve_profile(model: str) -> Profile:
    """The profile of any model name, folder or hub id. A bare adapter or base gets a default one."""
    if profile := find_profile(model):
        return profile
    source = str(Path(model).resolve()) if Path(model).is_dir() else model
    folder = fetch_settings(source, "main")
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


def fetch_settings(source: str, revision: str) -> Path:
    """A folder with the small files that say what a model is.

    They are chosen from the hub's list of files: asked for by name, an absent file and a failed request
    look alike on a mirror.
    """
    return fetch(source, revision, Feedback(), [PROFILE_FILE, ADAPTER_CONFIG, "config.json"])


def fetch_model(profile: Profile, feedback: Feedback) -> tuple[Path, Path | None]:
    """The folders of the base and the adapter. The adapter is small, so a fault in it shows first."""
    adapter = fetch(profile.adapter, profile.adapter_revision, feedback) if profile.adapter else None
    return fetch(profile.base, profile.revision, feedback), adapter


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
            url = hf.hf_hub_url(source, file.filename, repo_type=repo_type, revision=file.commit_hash)
            blob = blobs / Path(str(hf.get_hf_file_metadata(url).etag)).name
            for size in _download(url, blob):
                feedback.progress(f"Downloading {source} (MB)", (done + size) // 10**6, total // 10**6)
                feedback.stop_if_cancelled()
            done += file.file_size
            # Where it cannot link, as on most Windows machines, the hub's client would make a second copy.
            if not are_symlinks_supported(blobs):
                Path(file.local_path).parent.mkdir(parents=True, exist_ok=True)
                blob.replace(file.local_path)
        return Path(hf.snapshot_download(source, revision=revision, **wanted))


def content_digest(folder: Path) -> str:
    """The same for a model in the hub's cache and for its copy, and across commits that change only its card."""

    def of(path: Path) -> str:
        # A link in the cache is named by the hash, which saves reading gigabytes.
        target = path.readlink().name if path.is_symlink() else ""
        return target[:LENGTH] if len(target) == SHA256_DIGITS else file_digest(path)

    return digest({path.name: of(path) for path in _model_files(folder)})


def copy_model(profile: Profile, destination: Path, feedback: Feedback) -> None:
    """Writes a model folder that needs no network."""
    if destination.exists() and any(destination.iterdir()):
        raise InputError(f"{destination} is not empty. Choose a new folder.")
    base, adapter = fetch_model(profile, feedback)
    parts = {"base": _model_files(base), "adapter": _model_files(adapter) if adapter else []}
    destination.mkdir(parents=True, exist_ok=True)
    check_disk(destination, sum(path.stat().st_size for part in parts.values() for path in part), profile.name)
    for name, paths in parts.items():
        for path in paths:
            (destination / name).mkdir(exist_ok=True)
            shutil.copyfile(path, destination / name / path.name)
    profile.model_copy(update={"base": "./base", "adapter": adapter and "./adapter"}).save(destination)


def check_disk(folder: Path, needed: int, name: str) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{name} needs {needed / GB:.1f} GB of disk in {folder}, and {free / GB:.1f} GB is free. "
            "Free some, set HF_HOME to a folder on another disk, or use a model server (--server URL)."
        )


def _model_files(folder: Path) -> list[Path]:
    found = {path for pattern in MODEL_FILES for path in folder.glob(pattern)}
    return sorted(path for path in found if path.name != PROFILE_FILE)


def _download(url: str, blob: Path) -> Iterator[int]:
    """Puts a file among the hub cache's blobs, and yields the bytes held so far.

    The hub's own client starts a file again after any interruption, and one file can be 5 GB.
    """
    part = blob.with_suffix(".part")
    with FileLock(blob.with_suffix(".lock")):
        if blob.exists():
            return
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        if part.exists() and part.stat().st_size:
            # One byte back, so that the range is valid even if the file is already whole.
            headers["Range"] = f"bytes={part.stat().st_size - 1}-"
        with hf.get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as reply:
            hf.utils.hf_raise_for_status(reply)
            with part.open("ab") as file:
                file.truncate(file.tell() - 1 if reply.status_code == 206 else 0)
                size = file.seek(0, 2)
                for chunk in reply.iter_bytes():
                    size += file.write(chunk)
                    yield size
        # Large files are named by their SHA-256.
        with part.open("rb") as file:
            damaged = len(blob.name) == SHA256_DIGITS and hashlib.file_digest(file, "sha256").hexdigest() != blob.name
        if damaged:
            part.unlink()
            raise Stopped("A downloaded file was damaged and has been removed. Run the same command again.")
        part.replace(blob)


@contextmanager
def _reaching(source: str) -> Iterator[None]:
    try:
        yield
    except httpx2.TransportError as error:
        raise Stopped(f"The download of {source} broke off. Run the same command again to resume.") from error
    except (hub_errors.HFValidationError, hub_errors.HfHubHTTPError, hub_errors.EntryNotFoundError) as error:
        raise InputError(
            f"{source} is not a folder, and could not be had from the Hugging Face hub. Check the name and "
            "the connection. At an offline site, give a folder with a copy, as `egarsa download` makes."
        ) from error
