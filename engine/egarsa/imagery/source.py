"""What every imagery source does."""

from dataclasses import dataclass, field
from typing import Protocol

from PIL import Image

from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.survey import Frame, Network, Photo, Placement, Status


class NoFrame(Exception):
    """One frame could not be had. The message is the reason that the map shows."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass
class Search:
    photos: list[Photo] = field(default_factory=list)
    # Stations whose search did not finish, by id. They must not pass for stations without imagery.
    unresolved: dict[str, NoFrame] = field(default_factory=dict)
    # What ended the search early.
    stop: Stopped | None = None


class Source(Protocol):
    name: str
    billed: bool

    def search(self, network: Network, held: list[Photo], feedback: Feedback) -> Search:
        """Photos that may serve the stations, at no cost. The results file already has the `held` ones."""

    def frame(self, photo: Photo, placement: Placement) -> Frame:
        """The photo's road-facing view, with its id."""

    def fetch(self, frame: Frame, size: int) -> Image.Image:
        """That view's pixels, in memory. Raises NoFrame, or Stopped if no other frame would come either."""


def turn(from_heading: float, to_heading: float) -> float:
    """Degrees clockwise, from -180 to 180."""
    return (to_heading - from_heading + 180) % 360 - 180
