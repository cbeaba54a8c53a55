"""Opening a results file: its format version, its lock, and the facts that it holds."""

import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from egarsa.audit.answer import Answer
from egarsa.audit.schema import Form
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.results import geopackage
from egarsa.results.fields import GEOMETRY_TYPES, TABLES
from egarsa.results.geopackage import GeoPackage
from egarsa.results.styles import STYLE_COLUMNS
from egarsa.survey import Photo, Status

FORMAT_VERSION = 1
INDEXED = {"frames": "frame_id", "segments": "segment_id", "roads": "road", "answers": "frame_id"}


@dataclass
class Held:
    """What earlier runs left in a file."""

    # By frame id and model key.
    answers: dict[tuple[str, str], Answer] = field(default_factory=dict)
    # Reasons by frame id. A billed image that was of no use is not bought again.
    unusable: dict[str, str] = field(default_factory=dict)
    photos: list[Photo] = field(default_factory=list)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps a second run out. The system frees the lock if the process dies."""
    if path.suffix.lower() != ".gpkg" or path.is_dir():
        raise InputError(f"The results file must be a GeoPackage, named like audit.gpkg, not {path.name}.")
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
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
            yield file
        finally:
            if not file.close():
                feedback.warning(
                    f"Another program is reading {path.name}, so its last answers are still in {path.name}-wal. "
                    "Close that program before you copy the file."
                )
    except sqlite3.OperationalError as error:
        raise Stopped(f"{path} could not be written: {error}. Mend that, and run the same command again.") from error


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


def create_file(path: Path) -> None:
    """An empty results file, built aside and moved into place."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".egarsa") as folder:
        new = Path(folder, "new.gpkg")
        geopackage.create(new, GEOMETRY_TYPES)
        with closing(GeoPackage(new)) as file, file.transaction():
            file.db.execute("CREATE TABLE egarsa (format_version INTEGER NOT NULL)")
            file.insert("egarsa", [{"format_version": FORMAT_VERSION}])
            file.add_table("layer_styles", key="id")
            file.add_columns("layer_styles", STYLE_COLUMNS)
            for table, fields in TABLES.items():
                if table not in GEOMETRY_TYPES:
                    file.add_table(table)
                file.add_columns(table, {name: field.type for name, field in fields.items()})
            for table, column in INDEXED.items():
                file.db.execute(f"CREATE INDEX {table}_{column} ON {table} ({column})")
        # A log left by the file that this one replaces would be replayed into it.
        for suffix in ("-wal", "-shm", "-journal"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        new.replace(path)


def read_held(path: Path) -> Held:
    held = Held()
    with closing(GeoPackage(path)) as file:
        for row in file.db.execute("SELECT * FROM answers"):
            logits = json.loads(row["logits"])
            answer = Answer.read(row["answer"], Form.FULL, logits and tuple(logits))
            held.answers[row["frame_id"], row["model_key"]] = answer
        for row in file.db.execute("SELECT * FROM frames WHERE status IN ('audited', 'unusable')"):
            point = geopackage.geometry(row["geom"])
            details = {name: row[name] for name in ("captured", "credit", "file")}
            held.photos.append(Photo(row["source"], row["image_id"], point.x, point.y, **details))
            if row["status"] == Status.UNUSABLE:
                held.unusable[row["frame_id"]] = row["reason"]
    return held
