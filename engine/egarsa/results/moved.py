"""Finding an audit's inputs and photos after its folder was moved or copied."""

import json
import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from egarsa.results.store.file import ResultsFile


def places_of(stored: str, was_in: str | None, now_in: Path) -> list[Path]:
    """Returns where a stored path may lie: where it stands to the results file as it did before, and then as it is."""
    path = _pure(stored)
    if was_in and (folder := _pure(was_in)).anchor == path.anchor:
        shared = next((len(own.parts) for own in (folder, *folder.parents) if path.is_relative_to(own)), 0)
        return [now_in.joinpath(*[".."] * (len(folder.parts) - shared), *path.parts[shared:]), now_in / stored]
    # Earlier formats did not record their folder, so each ending of the path is tried.
    return [now_in / stored, *(now_in.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))]


def found_again(stored: str, was_in: str | None, now_in: Path) -> str:
    return next((os.path.normpath(path) for path in places_of(stored, was_in, now_in) if path.exists()), stored)


def known_inputs(file: ResultsFile) -> list[Path]:
    settings, folder = file.settings(), file.path.resolve().parent
    return [path for stored in json.loads(settings.inputs) for path in places_of(stored, settings.folder, folder)]


def _pure(path: str) -> PureWindowsPath | PurePosixPath:
    """The file may have been written on another system."""
    return PureWindowsPath(path) if PureWindowsPath(path).drive else PurePosixPath(path)
