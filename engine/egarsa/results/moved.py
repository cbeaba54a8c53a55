"""Finding an audit's inputs and photos after its folder was moved or copied."""

import json
import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from egarsa.imagery.registry import PHOTOS, VIDEO
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, Settings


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


def record_present_folder(file: ResultsFile) -> None:
    """Makes every stored path right for the folder that the file is now in, so that new paths can stand beside them."""
    settings, folder = file.settings(), file.path.resolve().parent
    frames = file.rows(FrameRow, source=(PHOTOS, VIDEO))
    for frame in frames:
        if frame.file:
            places = places_of(frame.file, settings.folder, folder)
            # A photo that is not found has moved along if it lay in the audit's folder. Another's disk may be away.
            was_inside = settings.folder and _pure(frame.file).is_relative_to(_pure(settings.folder))
            found = next((path for path in places if path.exists()), places[0] if was_inside else None)
            frame.file = os.path.normpath(found) if found else frame.file
    file.save(frames, ["file"])
    # An input that is not there now may come back to any of its places.
    inputs = sorted(set(map(os.path.normpath, known_inputs(file))))
    file.change(Settings, {"inputs": json.dumps(inputs), "folder": str(folder)})


def _pure(path: str) -> PureWindowsPath | PurePosixPath:
    """The file may have been written on another system."""
    return PureWindowsPath(path) if PureWindowsPath(path).drive else PurePosixPath(path)
