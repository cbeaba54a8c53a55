"""Opening a results file: its format version and its lock."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.results import geopackage
from egarsa.results.fields import GEOMETRY_TYPES
from egarsa.results.formats import FORMAT_VERSION, build, format_version, upgrade
from egarsa.results.geopackage import GeoPackage
from egarsa.results.stretches import rank_stretches

LOGS = ("-wal", "-shm", "-journal")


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
def writing(path: Path, feedback: Feedback) -> Iterator[GeoPackage]:
    try:
        file = GeoPackage(path)
        try:
            upgrade(file)
            yield file
        finally:
            if not file.close():
                feedback.warning(
                    f"Another program is reading {path.name}, so its last answers are still in {path.name}-wal. "
                    "Close that program before you copy the file."
                )
    except sqlite3.OperationalError as error:
        raise _unwritable(path, error) from error


def is_ours(path: Path) -> bool:
    """Whether this is a results file. One from a newer version is refused."""
    if not path.exists():
        return False
    with closing(sqlite3.connect(path, timeout=geopackage.BUSY_TIMEOUT_S)) as db:
        try:
            marked = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'egarsa'").fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise InputError(f"{path} cannot be read: {error}.") from error
            return False
        if marked and db.execute("SELECT format_version FROM egarsa").fetchone()[0] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer EG-ARSA. Upgrade, or choose another file.")
    return bool(marked)


def require_ours(path: Path) -> None:
    if not path.is_file() or not is_ours(path):
        raise InputError(f"{path} is not a results file. Give the GeoPackage that an audit wrote.")


@contextmanager
def reading(path: Path) -> Iterator[GeoPackage]:
    """The file at one moment, up to date and unchanged: what it needs is done to a copy in memory."""
    require_ours(path)
    with closing(GeoPackage(path)) as file:
        file.db.execute("BEGIN")
        if format_version(file) == FORMAT_VERSION and file.db.execute("SELECT ranked FROM egarsa").fetchone()[0]:
            yield file
            return
        with closing(GeoPackage(":memory:")) as copy:
            file.db.backup(copy.db)
            file.db.execute("ROLLBACK")
            upgrade(copy)
            rank_stretches(copy)
            yield copy


def create_file(path: Path, fill: Callable[[GeoPackage], None] = lambda file: None) -> None:
    """A results file, built aside and moved into place. The caller holds the lock."""
    new = path.with_name(f".{path.stem}.new.gpkg")
    try:
        _remove(new, ("", *LOGS))
        geopackage.create(new, {layer: GEOMETRY_TYPES[layer] for layer in ("roads", "segments", "frames")})
        with closing(GeoPackage(new, shared=False)) as file, file.transaction():
            build(file)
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


def _unwritable(path: Path, error: Exception) -> Stopped:
    return Stopped(
        f"{path} could not be written: {error}. Check the disk's free space, and run the same command again."
    )
