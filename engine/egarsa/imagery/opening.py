"""From what the user typed to imagery sources. Each is imported only if it is used, as some are slow to load."""

import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from egarsa.domain import Status, View
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.local.photos import OwnPhotos
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.registry import PHOTOS, SERVICES, VIDEO
from egarsa.imagery.source import NoFrame, OnlineSource, Source
from egarsa.io import http

VIDEOS = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".ts", ".mts", ".webm")

Imagery = str | Path | Sequence[str | Path]


def source_names(imagery: Imagery) -> list[str]:
    """In order of preference. Commas part them too, unless they are in a file's name."""
    given = [str(imagery)] if isinstance(imagery, str | Path) else list(map(str, imagery))
    names = [name.strip() for text in given for name in ([text] if Path(text).exists() else text.split(","))]
    return list(dict.fromkeys(names))


def open_source(name: str, options: ImageryOptions, photo_folder: Path | None, feedback: Feedback) -> Source:
    path = Path(name)
    if name in SERVICES or (name.lower() in SERVICES and not path.exists()):
        service = open_service(name.lower(), feedback)
        service.require_keys()
        return service
    if not name or not path.exists():
        raise InputError(
            f"The imagery {name} is not {', '.join(SERVICES)}, a folder of photos, a table of photos or a video."
        )
    if path.is_dir():
        from egarsa.imagery.local.photo_folder import read_folder

        return OwnPhotos(read_folder(path, feedback))
    if path.suffix.lower() in VIDEOS:
        from egarsa.imagery.local.video import Video

        return Video(path, options, feedback)
    from egarsa.imagery.local.photo_table import read_table

    return OwnPhotos(read_table(path, photo_folder, feedback))


def open_service(name: str, feedback: Feedback) -> OnlineSource:
    return pkgutil.resolve_name(SERVICES[name].source_class)(feedback)


def check_services(names: list[str], feedback: Feedback) -> list[tuple[str, bool]]:
    """Tries each service with a free request, and returns what was found and whether it works.

    With no names, it tries each service that has its key set.
    """
    keyed = [name for name, entry in SERVICES.items() if any(http.secret(f"EGARSA_{key}") for key in entry.keys)]
    findings = []
    for name in names or keyed:
        if name not in SERVICES:
            raise InputError(f"The services are {', '.join(SERVICES)}, not {name}.")
        try:
            open_service(name, feedback).check()
            findings.append((f"{name} answers{', and accepts the key' if SERVICES[name].keys else ''}.", True))
        except (InputError, Stopped, NoFrame) as fault:
            findings.append((f"{name}: {http.redact(str(fault))}", False))
    return findings


def view_again(view: View, beside: Path, size: int, feedback: Feedback) -> Image.Image:
    """A view that a results file names, from its file, the cache or its service. A relative path starts `beside`."""
    source = view.photo.source
    if source in (PHOTOS, VIDEO):
        view = replace(view, photo=replace(view.photo, file=str(beside / str(view.photo.file))))
    if source == PHOTOS:
        return OwnPhotos([]).fetch(view, size)
    if source == VIDEO:
        from egarsa.imagery.local.video import decode

        return decode(view, size)
    if source not in SERVICES:
        raise NoFrame(Status.NO_IMAGERY, f"This version cannot fetch images from {source}.")
    if not SERVICES[source].may_be_stored:
        raise NoFrame(Status.NO_IMAGERY, f"{SERVICES[source].title} images are not kept. Open the frame's link.")
    return open_service(source, feedback).fetch(view, size)
