"""What the stages hand each other. Positions are WGS 84; distances are metres on the ellipsoid."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from shapely import LineString


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Segment:
    segment_id: str
    road: str
    route: int
    from_m: float
    to_m: float
    line: LineString
    # The user's own, from the feature under the segment's middle.
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Placement:
    """Where a camera stood, in the road's terms."""

    station: Station
    segment_id: str
    chain_m: float
    offset_m: float
    road_heading: float


class Network(Protocol):
    """What imagery needs to know of the roads."""

    stations: list[Station]
    # No camera farther than this from a station can serve it.
    reach_m: float

    def place(self, longitude: float, latitude: float) -> Placement | None: ...


@dataclass(frozen=True)
class Photo:
    source: str
    # The service's id. For the user's own photo, a hash of its content once it is chosen.
    image_id: str
    longitude: float
    latitude: float
    # Of the image's centre.
    heading: float | None = None
    captured: str | None = None
    credit: str | None = None
    file: str | None = None
    # None where it has yet to be told from the image.
    panorama: bool | None = None


class Status(StrEnum):
    PENDING = "pending"
    AUDITED = "audited"
    NO_IMAGERY = "no_imagery"
    UNUSABLE = "unusable"
    FAILED = "failed"


@dataclass
class Frame:
    """One view at a station, or a station with no view."""

    frame_id: str
    placement: Placement
    status: Status = Status.PENDING
    reason: str | None = None
    photo: Photo | None = None
    # Where the view looks, if that is known.
    heading: float | None = None
