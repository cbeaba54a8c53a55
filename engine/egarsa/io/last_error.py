"""The last error, kept for a bug report, with no key and no personal path in it."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from egarsa.io.http import redact
from egarsa.io.paths import cache_folder

# An absolute path begins so, on any system. A web address does not, but a share's, such as smb://, does.
ROOT = r"(?<![\w/])(?!(?<=:)//)(?i:file:/*|(?!https?:)[a-z][a-z0-9]+:/|[a-z]:|[/\\])?[/\\]"
# A folder's name may hold spaces, or be Cox's Bazar. Only a path that begins after a single quote ends at one.
FOLDERS = re.compile(rf"""(?<='){ROOT}(?:(?:[^/\\\n"']|'\w)+[/\\]+)+|(?<!'){ROOT}(?:[^/\\\n"]+[/\\]+)+""")


def anonymous(text: str) -> str:
    return FOLDERS.sub("…/", redact(text).replace(str(Path.home()), "/home/user"))


def keep_error(text: str) -> None:
    with suppress(OSError):
        _file().parent.mkdir(parents=True, exist_ok=True)
        _file().write_text(f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC\n{anonymous(text)}", "utf-8")


def last_error() -> str:
    return _file().read_text("utf-8") if _file().exists() else "None is recorded."


def _file() -> Path:
    return cache_folder() / "last-error.txt"
