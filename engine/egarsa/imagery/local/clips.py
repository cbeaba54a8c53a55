"""Putting each clip of a drive on its track: chapters, time-lapse, and a folder of clips from one camera."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import av
import numpy as np

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import GEOD
from egarsa.imagery.local.cameras import front_camera
from egarsa.imagery.local.fixes import TRACKS, embedded_fixes, read_fixes
from egarsa.imagery.local.track import Track
from egarsa.imagery.local.video_clock import SLACK_S, InDoubt, OffTrack, Recording, start_time
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.panorama import is_panorama

# GoPro names a recording's chapters GX010042, GX020042; or, before 2017, GOPR0042, GP010042.
CHAPTER = re.compile(r"(G[XHSP])(\d\d)(\d{4})", re.IGNORECASE)
# A logger may start so much later than the camera, or stop so much earlier. A wrong time zone is farther out.
LOGGER_LAG_S = 600
# Two receivers in one vehicle agree within this, even if their clocks are a few seconds apart.
ONE_VEHICLE_M = 200


@dataclass(frozen=True)
class Clip:
    path: Path
    duration_s: float
    is_panorama: bool
    track: Track
    # The track's time at the clip's start, and the track's seconds in each second of the clip.
    start: float
    speed: float = 1
    # Whether the track's times are real ones, and so give the day.
    is_dated: bool = True


def place_clips(paths: list[Path], options: ImageryOptions, feedback: Feedback) -> list[Clip]:
    """Clips of one folder are from one camera, so their stamps must all be read in one way."""
    track_in = cache(lambda path: Track(path, read_fixes(path)))
    placed, doubts, missed = [], dict[Path, InDoubt](), dict[Path, OffTrack]()
    for path in paths:
        try:
            placed.append(_place(path, options, track_in))
        except InDoubt as doubt:
            doubts[path] = doubt
        except OffTrack as miss:
            missed[path] = miss
    if {"stamp", "end"} <= {reading for _, reading in placed}:
        raise InputError(
            "Some of these clips meet their track only if their time marks their start, and others only if it marks "
            "their end. Give --video-start stamp or end."
        )
    known = next((reading for clip, reading in placed if reading and _settles_doubt(clip)), None)
    clips = [clip for clip, _ in placed]
    for path, doubt_left in doubts.items():
        if not known:
            raise doubt_left
        clips.append(_place(path, replace(options, video_start=known), track_in)[0])
    for path, fault in missed.items():
        if not clips or fault.apart_s > LOGGER_LAG_S:
            raise fault
        feedback.warning(f"{path.name} lies outside the track, and is not used.")
    kept = _from_one_camera(sorted(clips, key=lambda clip: (clip.start, clip.path)))
    if others := sorted({clip.path for clip in clips} - {clip.path for clip in kept}):
        feedback.warning(f"{len(others)} clip(s) are from a second camera, and are not used, such as {others[0].name}.")
    return kept


def _settles_doubt(clip: Clip) -> bool:
    """A shared track may simply have ended before the clip began. That it then holds the whole clip is unlikely."""
    duration_s = clip.speed * clip.duration_s
    is_held_whole = clip.track.overlap_s(clip.start, clip.start + duration_s) >= duration_s - SLACK_S
    return is_held_whole or clip.track.path.stem == clip.path.stem


def _place(path: Path, options: ImageryOptions, track_in: Callable[[Path], Track]) -> tuple[Clip, str | None]:
    video, panorama = _read(path)
    beside = sorted(own for own in path.parent.iterdir() if own.suffix.lower() in TRACKS)
    track_file = options.gpx or next((own for own in beside if own.stem == path.stem), None)
    if not track_file:
        fixes, began = embedded_fixes(path)
        if fixes:
            track = Track(path, [((began or 0) + time, x, y) for time, x, y in fixes])
            return Clip(path, video.duration_s, panorama, track, began or 0, is_dated=bool(began)), None
        if len(beside) != 1:
            raise InputError(
                f"{path.name} has no GPS inside, so it needs a GPX track, or an NMEA or FIT one. Put it beside the "
                f"video as {path.stem}.gpx, or give --gpx."
            )
    track, speed = track_in(track_file or beside[0]), options.time_lapse or 1
    before_s = 0 if options.video_start not in (None, "stamp", "end") else speed * _earlier_chapters_s(path, video)
    shifted = replace(options, time_offset_s=options.time_offset_s + before_s)
    start, reading = start_time(replace(video, duration_s=speed * video.duration_s), track, shifted)
    times_longer = (track.times[-1] - track.times[0]) / video.duration_s
    begin_together = track.path.stem == path.stem and track.began - SLACK_S <= start <= track.times[0] + SLACK_S
    if options.time_lapse is None and begin_together and times_longer > 1.8:
        raise InputError(
            f"The track of {path.name} begins with it, and lasts {times_longer:.3g} times as long. If it is a "
            f"time-lapse, give --time-lapse with its factor, such as {times_longer:.0f}. If not, give --time-lapse 1."
        )
    return Clip(path, video.duration_s, panorama, track, start, speed), reading


def _read(path: Path) -> tuple[Recording, bool]:
    try:
        with av.open(str(path)) as container:
            stream = container.streams.video[0]
            own = stream.duration * stream.time_base if stream.duration and stream.time_base else None
            duration_s = float(own or (container.duration or 0) / av.time_base)
            video = Recording(path.name, max(duration_s, 1e-3), container.metadata | stream.metadata)
            return video, is_panorama(next(container.decode(stream)).to_image())
    except (av.FFmpegError, IndexError, StopIteration) as error:
        raise InputError(f"{path} cannot be read as a video. It may have been cut off while it was written.") from error


def _earlier_chapters_s(path: Path, video: Recording) -> float:
    """Some GoPros stamp every chapter with the time at which the first one began."""
    if not (name := CHAPTER.fullmatch(path.stem)):
        return 0
    stems = ["GOPR" + name[3]] if name[1].upper() == "GP" else []
    stems += [f"{name[1]}{chapter:02d}{name[3]}" for chapter in range(1, int(name[2]))]
    earlier = [path.with_stem(stem) for stem in stems]
    if missing := [own.name for own in earlier if not own.exists()]:
        raise InputError(
            f"{path.name} is a later chapter, and may carry the time of the first. Put {missing[0]} beside it, or give "
            "--video-start with the time at which it begins."
        )
    chapters = [_read(own)[0] for own in earlier]
    return sum(own.duration_s for own in chapters if own.tags.get("creation_time") == video.tags.get("creation_time"))


def _from_one_camera(clips: list[Clip]) -> list[Clip]:
    """The `clips` are in the order of their starts."""
    kept: list[Clip] = []
    for clip in clips:
        place = next((place for place, earlier in enumerate(kept) if _ran_together(earlier, clip)), None)
        if place is None:
            kept.append(clip)
        elif front_camera([str(kept[place].path), str(clip.path)]) == str(clip.path):
            kept[place] = clip
    return kept


def _ran_together(earlier: Clip, later: Clip) -> bool:
    if not earlier.is_dated or later.start >= earlier.start + earlier.speed * earlier.duration_s / 2:
        return False
    moment = np.array([max(later.start, earlier.track.times[0], later.track.times[0])])
    one, other = (clip.track.places_at(moment)[0][:2] for clip in (earlier, later))
    return GEOD.inv(*one, *other)[2] <= ONE_VEHICLE_M
