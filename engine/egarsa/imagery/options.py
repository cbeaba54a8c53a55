"""Which frames are wanted, and how the user's own files are read."""

import re
from dataclasses import dataclass
from pathlib import Path

from egarsa.errors import InputError
from egarsa.options import documented, option

# Past this, a video is on another day's track.
LONGEST_OFFSET_S = 1e9


@documented
@dataclass(frozen=True)
class ImageryOptions:
    """Which photos may be used, and how a video is placed on its track."""

    since: str | None = option(None, "Use no photo older than this, such as 2022 or 2022-06-30.")
    both_directions: bool = option(False, "Audit a frame each way at every station.")
    gpx: Path | None = option(None, "A video's GPX, NMEA or FIT track. The default is the one of the same name.")
    time_zone: str | None = option(None, "The zone of the video camera's clock, such as +06:00 or Asia/Dhaka.")
    time_offset_s: float = option(0.0, "Seconds to add to the video camera's clock.", "--time-offset")
    video_start: str | None = option(None, "stamp or end (what the video's own time marks), track, or a time.")
    time_lapse: float | None = option(None, "How many times faster than life a video runs.")

    def __post_init__(self) -> None:
        if self.since and not re.fullmatch(r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?)?", self.since):
            raise InputError(f"Write the oldest date as 2022, 2022-06 or 2022-06-30, not {self.since!r}.")
        if self.time_lapse is not None and not 0.01 <= self.time_lapse <= 10_000:
            raise InputError(f"A time-lapse factor is from 0.01 to 10,000, not {self.time_lapse:g}.")
        if not abs(self.time_offset_s) < LONGEST_OFFSET_S:
            raise InputError(f"The time offset is in seconds, and cannot be {self.time_offset_s:g}.")
