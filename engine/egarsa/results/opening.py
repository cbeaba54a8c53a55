"""Opening a results file: its format version and its lock."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.results.derived.refresh import refresh_all, refresh_if_due
from egarsa.results.store import geopackage
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.migrations import add_missing_tables, format_of, migrate, stored_format
from egarsa.results.store.rebuilding import keep_user_values, restore_user_values, user_columns
from egarsa.results.store.schema import FORMAT_VERSION, ROW_TYPES, SegmentRow, StretchRow, UserValueRow

LOGS = ("-wal", "-shm", "-journal")
ADVICE = {
    ("SQLITE_FULL", "SQLITE_IOERR"): "Check the disk's free space, and run the same command again.",
    (
        "SQLITE_READONLY",
        "SQLITE_CANTOPEN",
    ): "The file or its folder is read-only. Work on a copy in a folder of your own.",
    ("SQLITE_BUSY", "SQLITE_LOCKED"): "Another program is writing to it. Save or close it there.",
}


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps a second run out, and lets reviews in. The system frees the lock if the process dies."""
    if path.suffix.lower() != ".gpkg" or path.is_dir():
        raise InputError(f"The results file must be a GeoPackage, named like audit.gpkg, not {path.name}.")
    # Resolved, so that a link to the file shares its lock.
    lock = FileLock(path.resolve().with_name(f".{path.resolve().name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {path}. Wait for it, or choose another file.") from None
    except OSError as error:
        raise InputError(f"The folder of {path} cannot be written to: {error.strerror}.") from error
    try:
        yield
    finally:
        # While it is still held: filelock notices a lock file that was removed under it.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def writing(path: Path, feedback: Feedback) -> Iterator[ResultsFile]:
    require_results_file(path)
    try:
        file = ResultsFile(path)
        try:
            _upgrade(file)
            yield file
        finally:
            if not file.close():
                feedback.warning(
                    f"Another program is reading {path.name}, so its last answers are still in {path.name}-wal. "
                    "Close that program before you copy the file."
                )
    except sqlite3.OperationalError as error:
        raise _unwritable(path, error) from error


def is_results_file(path: Path) -> bool:
    """One from a newer version is refused."""
    version = stored_format(path) if path.is_file() else None
    if version and version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer EG-ARSA. Upgrade, or choose another file.")
    return version is not None


def require_results_file(path: Path) -> None:
    if not is_results_file(path):
        raise InputError(f"{path} is not a results file. Give the GeoPackage that an audit wrote.")


@contextmanager
def reading(path: Path) -> Iterator[ResultsFile]:
    """The file at one moment, up to date and unchanged: what it needs is done to a copy in memory."""
    require_results_file(path)
    with closing(ResultsFile(path)) as file:
        file.hold_snapshot()
        if format_of(file) == FORMAT_VERSION and file.settings().ranked:
            yield file
            return
        copy = file.copy_in_memory()
    with closing(copy):
        _upgrade(copy)
        with copy.transaction():
            refresh_if_due(copy)
        yield copy


def _upgrade(file: ResultsFile) -> None:
    if format_of(file) < FORMAT_VERSION:
        with file.transaction():
            # Another process may have done it while this one waited.
            if (version := format_of(file)) < FORMAT_VERSION:
                migrate(file)
            if version < 3:
                _rank_with_site_ids(file)


def _rank_with_site_ids(file: ResultsFile) -> None:
    """Stretches had no ids, so what a user wrote on one goes to the site that has its worst frame."""
    own = user_columns(file, StretchRow)
    keep_user_values(file, StretchRow, own, "frame_id")
    refresh_all(file)
    for segment in file.rows(SegmentRow) if own else ():
        if segment.site_id:
            file.change(UserValueRow, {"row_key": segment.site_id}, row_key=segment.frame_id, layer="stretches")
    restore_user_values(file, StretchRow, own)


def create_file(path: Path, fill: Callable[[ResultsFile], None] = lambda file: None) -> None:
    """A results file, built aside and moved into place. The caller holds the lock."""
    new = path.with_name(f".{path.stem}.new.gpkg")
    try:
        _remove(new, ("", *LOGS))
        geopackage.create(new, {kind.table: kind.geometry_type for kind in ROW_TYPES if kind.geometry_type})
        with closing(ResultsFile(new, shared=False)) as file, file.transaction():
            add_missing_tables(file)
            fill(file)
        # A log left by the file that this one replaces would be replayed into it.
        _remove(path, LOGS)
        new.replace(path)
    except sqlite3.OperationalError as error:
        raise _unwritable(path, error) from error
    finally:
        _remove(new, ("", *LOGS))


def _remove(path: Path, suffixes: tuple[str, ...]) -> None:
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _unwritable(path: Path, error: sqlite3.OperationalError) -> Stopped:
    name = getattr(error, "sqlite_errorname", "SQLITE_IOERR")
    advice = next((text for code, text in ADVICE.items() if name.startswith(code)), "")
    return Stopped(f"{path} could not be written: {error}. {advice}".strip())
