"""Which frames are wanted, and how the user's own files are read."""

import re
from dataclasses import dataclass
from pathlib import Path

from egarsa.errors import InputError

# Past this, a video is on another day's track.
LONGEST_OFFSET_S = 1e9


@dataclass(frozen=True)
class ImageryOptions:
    # The oldest date: 2022, 2022-06 or 2022-06-30.
    since: str | None = None
    both_directions: bool = False
    # A video's track. By default, the GPX file of the same name.
    gpx: Path | None = None
    # Of the camera's clock.
    time_zone: str | None = None
    # Added to the camera's clock.
    time_offset_s: float = 0.0
    # "stamp" or "end", for what the video's own time marks; "track", if both began together; or a time.
    video_start: str | None = None

    def __post_init__(self) -> None:
        if self.since and not re.fullmatch(r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?)?", self.since):
            raise InputError(f"Write the oldest date as 2022, 2022-06 or 2022-06-30, not {self.since!r}.")
        if not abs(self.time_offset_s) < LONGEST_OFFSET_S:
            raise InputError(f"The time offset is in seconds, and cannot be {self.time_offset_s:g}.")
