"""The one way to write a file: aside first, and then into place, whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from egarsa.errors import InputError, Stopped


@contextmanager
def staged(output: Path, overwrite: bool, inputs: Sequence[Path] = (), stale: Sequence[Path] = ()) -> Iterator[Path]:
    """Yields a path of the same name in an empty folder. All that is written there then moves beside `output`.

    The `inputs` are never replaced. The `stale` files belong to the old output, and go with it.
    """
    # `tempfile` would make a folder that only its owner can read, and on Windows the files would keep that.
    folder = output.parent / f".egarsa-{secrets.token_hex(4)}"
    new, old = folder / "new", folder / "old"
    try:
        _refuse_replacing([output], overwrite, inputs)
        new.mkdir(parents=True)
        old.mkdir()
        written = new / (output.stem + output.suffix.lower())
        yield written
        parts = {part: output.parent / part.relative_to(new) for part in new.rglob("*") if part.is_file()}
        parts[written] = output
        _refuse_replacing(list(parts.values()), overwrite, inputs)
        for part in parts:
            flush(part)
        _swap(parts, stale, old)
    except OSError as error:
        # Windows says only "Access is denied" of a file that is open in Excel or QGIS.
        advice = " Close it in any other program." if isinstance(error, PermissionError) and output.exists() else ""
        cause = error.strerror or error
        raise Stopped(f"{output} could not be written: {cause}. Nothing was changed.{advice}") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_text(path: Path, text: str, replaces: str = "", encoding: str = "utf-8") -> None:
    """A file that is there is replaced only if it is empty, or begins with `replaces` and so is of the same kind."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(replaces)) not in (b"", replaces.encode()):
                raise InputError(f"{path} exists, and is another kind of file. Choose another name.")
    with staged(path, overwrite=True) as new:
        new.write_text(text, encoding, newline="")


def flush(path: Path) -> None:
    """A power cut could otherwise leave a file of the right size that lacks its content."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _refuse_replacing(paths: list[Path], overwrite: bool, inputs: Sequence[Path]) -> None:
    for taken in filter(Path.exists, paths):
        if any(path.exists() and taken.samefile(path) for path in inputs):
            raise InputError(f"{taken} is an audit or one of its inputs, and is never replaced. Choose another name.")
        if taken.is_dir():
            raise InputError(f"{taken} is a folder. Choose another name.")
        if not overwrite:
            raise InputError(f"{taken} exists. Choose another name, or give --overwrite.")


def _swap(parts: dict[Path, Path], stale: Sequence[Path], aside: Path) -> None:
    """If one part of a shapefile is locked by another program, those that have already moved are put back."""
    leaving = [*stale, *(parts.values() if len(parts) > 1 else ())]
    moves = [(path, aside / str(number)) for number, path in enumerate(leaving) if path.exists()] + list(parts.items())
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(exist_ok=True)
            source.replace(target)
            done.append((source, target))
    except OSError:
        for source, target in reversed(done):
            target.replace(source)
        raise
