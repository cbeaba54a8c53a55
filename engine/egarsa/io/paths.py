"""Finding the user's files, and our own."""

import os
from functools import lru_cache
from pathlib import Path

import platformdirs


def locate(folder: Path, name: str) -> Path:
    """A file that a table names, as Windows would find it: with either slash, and in any letter case."""
    given = Path(name.replace("\\", "/"))
    path = folder / given
    if os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long.
        return path
    found = Path(given.anchor) if given.anchor else folder
    for part in given.parts[bool(given.anchor) :]:
        alike = _entries(found, found.stat().st_mtime_ns).get(part.lower(), []) if found.is_dir() else []
        found = alike[0] if len(alike) == 1 else found / part[:255]
    return found if os.path.exists(found) else path  # noqa: PTH110


@lru_cache(64)
def _entries(folder: Path, changed: int) -> dict[str, list[Path]]:
    """A folder is listed once for all the rows of a table, and again when it has changed."""
    entries: dict[str, list[Path]] = {}
    for entry in folder.iterdir():
        entries.setdefault(entry.name.lower(), []).append(entry)
    return entries


def cache_folder() -> Path:
    return Path(os.environ.get("EGARSA_CACHE") or platformdirs.user_cache_dir("egarsa", appauthor=False))
