"""Hashing a model's files. They are gigabytes, so each is read once, with progress and a way to cancel."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from egarsa.feedback import Feedback
from egarsa.io.digest import LENGTH, digest
from egarsa.io.paths import cache_folder
from egarsa.io.staging import flush

MB = 10**6
CHUNK_BYTES = 2**20
SHA256_DIGITS = 64


def file_digests(paths: Iterable[Path], feedback: Feedback) -> dict[Path, str]:
    """The short hashes that identify a model."""
    return {path: found[:LENGTH] for path, found in file_sha256s(paths, feedback).items()}


def file_sha256s(paths: Iterable[Path], feedback: Feedback) -> dict[Path, str]:
    """A large file is not read again for as long as its size and its times stay the same."""
    found = {path: _at_hand(path) for path in paths}
    # The records are named before the reading, so that a file which changes meanwhile is read again next time.
    unread = {path: _record(path) for path, known in found.items() if not known}
    done, total = 0, sum(path.stat().st_size for path in unread)
    for path, record in unread.items():
        sha256 = hashlib.sha256()
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                feedback.stop_if_cancelled()
                sha256.update(chunk)
                done += len(chunk)
                feedback.progress("Checking the model's files (MB)", done // MB, total // MB)
        found[path] = sha256.hexdigest()
        record.write_text(found[path])
    return found


def move(path: Path, target: Path) -> None:
    """Renames a file, and keeps what is known of its hash."""
    known = _at_hand(path)
    flush(path)
    path.replace(target)
    if target.stat().st_size >= MB:
        _record(target).write_text(known)


def _at_hand(path: Path) -> str:
    """The hash of a small file, or the remembered one of a large file. It is empty if there is neither."""
    if path.stat().st_size < MB:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    record = _record(path)
    remembered = record.read_text() if record.exists() else ""
    return remembered if len(remembered) == SHA256_DIGITS else ""


def _record(path: Path) -> Path:
    status, folder = path.stat(), cache_folder() / "digests"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / digest(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
