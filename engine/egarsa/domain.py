"""What the stages hand each other. Positions are WGS 84; distances are metres on the ellipsoid."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any, Protocol
from unicodedata import bidirectional

from shapely import LineString


@dataclass(slots=True)
class Station:
    station_id: str
    road: str
    route: int
    segment_id: str
    chain_m: float
    longitude: float
    latitude: float
    # The road's own, in compass degrees, towards growing chainage.
    heading: float


@dataclass(slots=True)
class Segment:
    segment_id: str
    road: str
    route: int
    from_m: float
    to_m: float
    line: LineString
    # The user's own, from the feature under the segment's middle.
    attributes: dict[str, Any]
    n_stations: int


@dataclass(slots=True)
class Section:
    """The part of a route that is one feature of the road layer."""

    road: str
    route: int
    from_m: float
    to_m: float
    attributes: dict[str, Any]
    # This is 1 or -1 on a one-way road whose traffic goes with or against the chainage, and otherwise 0.
    one_way: int


@dataclass(slots=True)
class Placement:
    """Where a camera stood, in the road's terms."""

    station: Station
    segment_id: str
    chain_m: float
    offset_m: float
    road_heading: float


@dataclass(slots=True)
class Nearby:
    """A place on a road at which a camera may have stood."""

    placement: Placement
    # The camera's metres to the right of the road, looking towards growing chainage.
    right_m: float
    to_route_end_m: float
    # As a section's.
    one_way: int


class Network(Protocol):
    """What imagery and results need to know of the roads."""

    stations: list[Station]
    segments: list[Segment]
    spacing_m: float
    # No camera farther than this from a station can serve it.
    reach_m: float

    def sections(self) -> list[Section]: ...

    def nearby(self, positions: Sequence[tuple[float, float]]) -> list[list[Nearby]]: ...


@dataclass(frozen=True, slots=True)
class Photo:
    source: str
    # The service's id. For the user's own photo, a hash of its content once it is chosen.
    image_id: str
    longitude: float
    latitude: float
    # Of the image's centre.
    heading: float | None = None
    # The day, or as much of it as is known: 2024, 2024-02 or 2024-02-01.
    captured: str | None = None
    credit: str | None = None
    licence: str | None = None
    # A path, or the address of a service's image.
    file: str | None = None
    # None where it has yet to be told from the image.
    panorama: bool | None = None
    # One camera's unbroken series, and the seconds on its clock.
    sequence: str = ""
    taken: float | None = None
    # The heading is the direction of travel, as the camera gave none.
    from_track: bool = False
    # The direction of travel, where the photo's series or its tags give one.
    course: float | None = None
    # Why it must not be used, as when its position is stale.
    fault: str | None = None
    # For the user's own JPEG, a hash that an edit of its tags does not change.
    pixels: str | None = None
    # Its service gives only the panorama that is nearest to a place, and no series.
    is_only_nearest: bool = False


@dataclass(frozen=True, slots=True)
class View:
    """What the model is shown of a photo."""

    frame_id: str
    photo: Photo
    # Where it looks, if that is known.
    heading: float | None = None
    # Degrees clockwise of a panorama's centre. None for a flat photo.
    yaw: int | None = None


# The reason of a frame that keeps its answer and its reviews, and does not count.
SET_ASIDE = "This photo proved not to show this place, so its answer does not count."


class Status(StrEnum):
    PENDING = "pending"
    AUDITED = "audited"
    NO_IMAGERY = "no_imagery"
    UNUSABLE = "unusable"
    FAILED = "failed"


@dataclass(slots=True)
class Frame:
    """One view at a station, or a station with no view."""

    frame_id: str
    placement: Placement
    view: View | None = None
    status: Status = Status.PENDING
    reason: str | None = None


# Every road has the same few.
@lru_cache(10_000)
def chainage_text(metres: float) -> str:
    """Kilometres and metres, as in 1+323."""
    return "{}+{:03d}".format(*divmod(round(metres), 1000))


def before_chainage(name: str) -> str:
    """`name` ends with its separator. An invisible mark keeps 0+400 from showing as 400+0 after Arabic or Urdu."""
    is_right_to_left = not name.isascii() and any(bidirectional(letter) in ("R", "AL") for letter in name)
    return name + "\N{LEFT-TO-RIGHT MARK}" if is_right_to_left else name


def span_text(from_m: float, to_m: float) -> str:
    return f"{chainage_text(from_m)} to {chainage_text(to_m)}"


def square_of(longitude: float, latitude: float) -> str:
    """Names a square of about a kilometre. Frames in one square are one location, whichever file they come from."""
    return f"square {int(latitude // 0.01)} {int(longitude // 0.01)}"
