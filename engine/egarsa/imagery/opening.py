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


def open_sources(name: str, options: ImageryOptions, photo_folder: Path | None, feedback: Feedback) -> list[Source]:
    """A folder gives two sources if it holds both photos and clips."""
    path = Path(name)
    if name in SERVICES or (name.lower() in SERVICES and not path.exists()):
        service = open_service(name.lower(), feedback)
        service.require_keys()
        return [service]
    if not name or not path.exists():
        raise InputError(
            f"The imagery {name} is not {', '.join(SERVICES)}, a folder of photos, a table of photos or a video."
        )
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    clips, sources = [file for file in files if file.suffix.lower() in VIDEOS], list[Source]()
    if path.is_dir():
        from egarsa.imagery.local.photo_folder import read_folder

        if photos := read_folder(path, feedback, may_be_empty=bool(clips)):
            sources.append(OwnPhotos(photos, feedback))
    if clips:
        from egarsa.imagery.local.video import Video

        if (
            len(clips) > 1
            and options.video_start not in (None, "stamp", "end")
            and (options.gpx or options.video_start != "track")
        ):
            raise InputError("That --video-start would give several videos the same start. Use stamp or end.")
        try:
            sources.append(Video(clips, options, feedback))
        except InputError as fault:
            if not sources:
                raise
            # A phone leaves a short clip beside each photo, and that must not stop the photos' audit.
            feedback.warning(f"The {len(clips)} video(s) in {path} are not used. {fault}")
    if sources:
        return sources
    from egarsa.imagery.local.photo_table import read_table

    return [OwnPhotos(read_table(path, photo_folder, feedback), feedback)]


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
