"""Which files of a folder are the model's, what identifies them, and whether they are still as they were written."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.digest import digest
from egarsa.io.paths import cache_folder
from egarsa.io.staging import flush, write_text
from egarsa.model.hashes import SHA256_DIGITS, file_digests, file_sha256s
from egarsa.model.profile import PROFILE_FILE

# Weights, configuration and tokenizer from the top folder; no ONNX exports or old checkpoints.
MODEL_FILES = ["*.safetensors", "*.json", "*.jinja", "*.txt", "*.model", "adapter_model.bin"]
WEIGHTS_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
# It matches none of MODEL_FILES, so it is no part of a model's identity.
CHECKSUMS_FILE = "egarsa.checksums"
ORIGIN_FILE = "egarsa-origin.json"


class Origin(BaseModel):
    """The weights that a quantised folder was made from. Answers are recorded under these, and not under its own."""

    base: str
    revision: str
    weights: str


def read_origin(folder: Path) -> Origin | None:
    path = folder / ORIGIN_FILE
    try:
        return Origin.model_validate_json(path.read_bytes()) if path.exists() else None
    except ValidationError as error:
        raise _damaged(path) from error


def model_files(folder: Path) -> list[Path]:
    # transformers loads pickled weights only where there are no others.
    patterns = MODEL_FILES if weight_files(folder) else [*MODEL_FILES, "pytorch_model*.bin"]
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    if (folder / CHECKSUMS_FILE).exists():
        # macOS adds such a file beside each one on a USB stick. Elsewhere, stored answers may be recorded with them.
        found = {path for path in found if not path.name.startswith("._")}
    return sorted(path for path in found if path.name != PROFILE_FILE)


def weight_files(folder: Path) -> list[Path]:
    """The safetensors files that transformers would load. Others may be left over from an earlier save."""
    if (folder / WEIGHTS_FILE).exists():
        return [folder / WEIGHTS_FILE]
    if not (folder / INDEX_FILE).exists():
        return []
    try:
        return sorted({folder / name for name in json.loads((folder / INDEX_FILE).read_bytes())["weight_map"].values()})
    except (ValueError, KeyError) as error:
        raise InputError(f"{folder / INDEX_FILE} is damaged.") from error


def content_digest(folder: Path, feedback: Feedback) -> str:
    """The same for a model in the hub's cache and for its copy, and across commits that change only its card."""
    return digest({path.name: found for path, found in file_digests(model_files(folder), feedback).items()})


def weights_digest(folder: Path, feedback: Feedback) -> str:
    """What a base's answers are recorded under, whether the folder holds the original or its NF4 weights."""
    return origin.weights if (origin := read_origin(folder)) else content_digest(folder, feedback)


def write_checksums(folder: Path, originals: list[Path], feedback: Feedback) -> None:
    """`folder` must hold files with the names and the content of these `originals`, which may be its own."""
    for original in originals:
        flush(folder / original.name)
    lines = [f"{found} {path.name}\n" for path, found in file_digests(originals, feedback).items()]
    write_text(folder / CHECKSUMS_FILE, "".join(lines))


def check_files(folder: Path, feedback: Feedback) -> None:
    """Damaged weights load without an error, and give other answers. Files whose hashes are not known pass."""
    _check_hub_links(folder, feedback)
    if (folder / CHECKSUMS_FILE).exists():
        _check_listed(folder, feedback)


def _check_hub_links(folder: Path, feedback: Feedback) -> None:
    """A large file in the hub's cache is a link to a blob, which is named by the hash that it was downloaded with."""
    links = {path: path.readlink() for path in model_files(folder) if path.is_symlink()}
    hashed = [path for path, blob in links.items() if blob.parent.name == "blobs" and len(blob.name) == SHA256_DIGITS]
    for path, found in file_sha256s(hashed, feedback).items():
        if found != links[path].name:
            raise InputError(f"{path.resolve()} is damaged. Delete it, and the next run downloads it again.")


def _check_listed(folder: Path, feedback: Feedback) -> None:
    listed = {}
    for line in (folder / CHECKSUMS_FILE).read_text("utf-8", errors="replace").splitlines():
        expected, _, name = line.partition(" ")
        if not (folder / name).is_file():
            raise _damaged(folder / (name or CHECKSUMS_FILE))
        listed[folder / name] = expected
    for path, found in file_digests(listed, feedback).items():
        if found != listed[path]:
            raise _damaged(path)
    # Where one model was copied over another, the earlier one's weights could be loaded, or its origin be believed.
    unlisted = set(weight_files(folder)) - listed.keys()
    if unlisted or (read_origin(folder) and b"quantization_config" not in (folder / "config.json").read_bytes()):
        raise InputError(f"{folder} holds files of two models. Copy the one that you want into an empty folder.")


def _damaged(path: Path) -> InputError:
    if path.is_relative_to(cache_folder()):
        remedy = "Delete its folder, and the next run makes it again."
    elif path.with_name(ORIGIN_FILE).exists():
        # NF4 weights go by their original's name, so changed ones would pass for it.
        remedy = "Copy the model again."
    else:
        remedy = f"Copy the model again. If you changed it on purpose, delete {CHECKSUMS_FILE} beside it."
    return InputError(f"{path} is missing or damaged. {remedy}")
