"""What every imagery source does."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from PIL import Image

from egarsa.domain import Network, Photo, Station, Status, View
from egarsa.errors import Stopped
from egarsa.geo.geodesy import turn
from egarsa.imagery.registry import SERVICES
from egarsa.io.digest import digest


class NoFrame(Exception):
    """One frame has no image. The message is the reason that the map shows."""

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


class Budget:
    """The images that a run may still be billed for. Several threads spend it."""

    def __init__(self, images: int) -> None:
        self.images, self.lock = images, threading.Lock()

    def spend(self, images: int) -> bool:
        """Returns False, and spends nothing, if so many are not left."""
        with self.lock:
            if images > self.images:
                return False
            self.images -= images
            return True


class Source(ABC):
    name: str
    # An audit sets this. It has counted each frame's first request, and a billed source counts the repeated ones.
    budget: Budget | None = None
    # How many images it fetches at a time.
    workers = 16
    # Whether only a search tells of the series that its photos belong to.
    lists_series = False

    @abstractmethod
    def search(self, network: Network, stations: list[Station]) -> Search:
        """Finds photos that may serve these stations, at no cost."""

    @abstractmethod
    def fetch(self, view: View, size: int) -> Image.Image:
        """A view's pixels, in memory. Raises NoFrame, or Stopped if no other frame would come either."""

    def still_delivers(self, view: View) -> bool:
        """Whether an image that it gave before can be had now, and at no cost."""
        return False

    def drives(self) -> list[Photo]:
        """Returns all its photos, if it knows them without a search."""
        return []

    def sharpness(self, photo: Photo) -> float | None:
        """Returns a figure that is low for a smeared photo, if that can be told without fetching it."""
        return None

    def recall(self, held: list[View]) -> list[View]:
        """Of the views that a results file holds, those that are this source's, as they now stand."""
        return [view for view in held if view.photo.source == self.name]

    def views(self, photo: Photo, road_heading: float) -> list[View]:
        """A flat photo's one view, or a panorama's two along the road, with the camera's own way first."""
        if not photo.panorama:
            return [view_of(photo, None)]
        # Without a compass, the centre is taken to look along the road, as on a vehicle's roof.
        yaw = 0
        if photo.heading is not None and not photo.from_track:
            yaw = round((turn(photo.heading, road_heading) + 90) % 180 - 90)
        return [view_of(photo, yaw), view_of(photo, yaw + 180)]


class OnlineSource(Source):
    """A service in the registry. Its constructor takes the run's Feedback."""

    @property
    def title(self) -> str:
        return SERVICES[self.name].title

    def require_keys(self) -> None:
        """Raises InputError if a search would need a key that is not set."""

    @abstractmethod
    def check(self) -> None:
        """Makes one free request. Raises Stopped or NoFrame if the service refuses it."""


def view_of(photo: Photo, yaw: int | None) -> View:
    heading = None if photo.heading is None else (photo.heading + (yaw or 0)) % 360
    return View(digest(photo.source, photo.image_id, yaw), photo, heading, yaw)
