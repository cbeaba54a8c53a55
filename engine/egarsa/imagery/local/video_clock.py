"""When a video began. A few seconds' error moves every frame by a station, so this is never guessed."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from egarsa.errors import InputError
from egarsa.imagery.local.track import Track
from egarsa.imagery.options import ImageryOptions

# A track may fall short of a video by this much and still hold all of it.
SLACK_S = 2


@dataclass(frozen=True)
class Recording:
    name: str
    duration_s: float
    # The file's and its video stream's.
    tags: dict[str, str]


class InDoubt(InputError):
    """A video's stamp could mark its start or its end."""


class OffTrack(InputError):
    """A video does not meet its track."""

    def __init__(self, message: str, apart_s: float) -> None:
        super().__init__(message)
        self.apart_s = apart_s


def start_time(video: Recording, track: Track, options: ImageryOptions) -> tuple[float, str | None]:
    """Returns seconds since 1970 on the track's clock, and "stamp" or "end" if the track decided between the two."""
    starts = [start + options.time_offset_s for start in _readings(video, track, options)]
    overlaps = [track.overlap_s(start, start + video.duration_s) for start in starts]
    # A logger can stop early, so a reading is ruled out only where it hardly meets the track.
    fitting = [index for index, overlap in enumerate(overlaps) if overlap > min(SLACK_S, max(overlaps) / 2)]
    if len(fitting) == 1:
        return starts[fitting[0]], ("stamp", "end")[fitting[0]] if len(starts) > 1 else None
    if fitting:
        raise InDoubt(
            f"Some cameras stamp a video with its start and some with its end, and both fit the track of {video.name}. "
            f"Give --video-start stamp if it began at {_shown(starts[0])} UTC, or end if at {_shown(starts[1])} UTC."
        )
    raise OffTrack(
        f"The video {video.name} runs from {_shown(starts[0])} to {_shown(starts[0] + video.duration_s)} UTC, and its "
        f"track from {_shown(track.times[0])} to {_shown(track.times[-1])} UTC. If the camera keeps local time, give "
        "--time-zone, such as +06:00 or Asia/Dhaka; otherwise --time-offset or --video-start.",
        max(starts[0] - track.times[-1], track.times[0] - starts[0] - video.duration_s),
    )


def time_zone(name: str) -> tzinfo:
    if match := re.fullmatch(r"(?:UTC|GMT)?([+-]?)(0?\d|1[0-4])(?::?([0-5]\d))?", name.strip().upper()):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(name.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"The time zone {name!r} is not known. Give one such as +06:00 or Asia/Dhaka.") from None


def _readings(video: Recording, track: Track, options: ImageryOptions) -> list[float]:
    """The times at which it may have begun."""
    zone, told = time_zone(options.time_zone) if options.time_zone else UTC, options.video_start
    if told == "track":
        return [track.began]
    if told not in (None, "stamp", "end"):
        given = _parsed(told)
        if not given:
            raise InputError(f"--video-start is stamp, end, track or a time such as 2026-03-01T09:30:00, not {told!r}.")
        return [given.replace(tzinfo=given.tzinfo or zone).timestamp()]

    # An iPhone's own tag has the true zone. The standard one claims UTC, whatever the camera's clock was set to.
    zoned, stamp = (_parsed(video.tags.get(tag)) for tag in ("com.apple.quicktime.creationdate", "creation_time"))
    stamp = zoned if zoned and zoned.tzinfo else stamp and stamp.replace(tzinfo=zone)
    if not stamp or stamp.year <= 1970:
        for first in (track.times[0], track.began):
            if abs(track.times[-1] - first - video.duration_s) <= SLACK_S:
                return [first]
        raise InputError(f"{video.name} does not say when it was made. Give --video-start with a time, or track.")
    start, end = stamp.timestamp(), stamp.timestamp() - video.duration_s
    if told is None and "com.android.version" in video.tags:
        told = "end"
    if told is None and (zoned or re.search("Core Media|GoPro", video.tags.get("handler_name", ""))):
        told = "stamp"
    return [start, end] if told is None else [start if told == "stamp" else end]


def _parsed(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text or "")
    except ValueError:
        return None


def _shown(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
