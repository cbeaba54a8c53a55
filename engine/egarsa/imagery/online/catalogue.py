"""What Mapillary and Panoramax share: a search by area, and images that may be kept."""

import io
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from PIL import Image

from egarsa.domain import Network, Photo, Station, Status, View
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import metres_a_degree
from egarsa.imagery.fetching import Gatherer
from egarsa.imagery.headings import with_headings
from egarsa.imagery.online.cache import ImageCache
from egarsa.imagery.panorama import is_panorama, open_view
from egarsa.imagery.quality import is_blank, reading_an_image
from egarsa.imagery.source import NoFrame, OnlineSource, Search

# Mapillary's limit of 0.01 is said both of a box's side and of its area. A cell and its margins are under either.
CELL_DEGREES, LARGEST_BOX_DEGREES = 0.008, 0.0099
# About 200 m.
CONTEXT_DEGREES = 0.002
# About 2 m: splitting cannot part photos that stand in one place.
SMALLEST_BOX_DEGREES = 2e-5
# At a very wide spacing, photos farther than this from a station are not looked for.
LONGEST_REACH_M = 300
# Any small place will do for trying a service.
TRIAL_BOX = "90.4125,23.8103,90.4126,23.8104"


class Box(NamedTuple):
    west: float
    south: float
    east: float
    north: float

    def __str__(self) -> str:
        return ",".join(f"{value:.7f}" for value in self)

    @property
    def side(self) -> float:
        return max(self.east - self.west, self.north - self.south)

    def meets(self, other: "Box") -> bool:
        return (
            self.west <= other.east
            and other.west <= self.east
            and self.south <= other.north
            and other.south <= self.north
        )

    def halves(self) -> list["Box"]:
        if self.east - self.west >= self.north - self.south:
            middle = (self.west + self.east) / 2
            return [self._replace(east=middle), self._replace(west=middle)]
        middle = (self.south + self.north) / 2
        return [self._replace(north=middle), self._replace(south=middle)]


def _cell(longitude: float, latitude: float) -> tuple[float, float]:
    return longitude // CELL_DEGREES, latitude // CELL_DEGREES


class Crowded(Exception):
    """The box holds more photos than one search returns. Those that did come are attached."""

    def __init__(self, photos: list[Photo] | None = None) -> None:
        self.photos = photos


class Catalogue(OnlineSource):
    url: str
    lists_series = True

    def __init__(self, feedback: Feedback) -> None:
        self.feedback = feedback
        self.cache = ImageCache()

    @abstractmethod
    def photos_in(self, box: Box) -> list[Photo]:
        """Lists the photos in a box. Raises Crowded if they are too many for one search."""

    @abstractmethod
    def download(self, photo: Photo) -> bytes: ...

    def search(self, network: Network, stations: list[Station]) -> Search:
        # A drive is matched as a whole. So that its road does not depend on which stations are asked about, the
        # cells around them are searched in full.
        margins = list(product((-CONTEXT_DEGREES, CONTEXT_DEGREES), repeat=2))
        wanted = {_cell(s.longitude + east, s.latitude + north) for s in stations for east, north in margins}
        cells, asked = defaultdict(list), {station.station_id for station in stations}
        for station in network.stations:
            if (cell := _cell(station.longitude, station.latitude)) in wanted:
                cells[cell].append(station)
        reach_m = min(network.reach_m, LONGEST_REACH_M)

        def search_cell(members: list[Station]) -> list[Photo]:
            east, north = (reach_m / metres_a_degree(members[0].latitude)).tolist()
            near = [
                Box(s.longitude - east, s.latitude - north, s.longitude + east, s.latitude + north) for s in members
            ]
            wests, souths, easts, norths = zip(*near, strict=True)
            whole = Box(max(-180, min(wests)), min(souths), min(180, max(easts)), max(norths))
            # Boxes share their edges, so a photo can come twice.
            found = {photo.image_id: photo for photo in self._all_in(whole, near)}
            photos = with_headings(list(found.values()))
            # Only what can serve a station is kept, since a city holds millions.
            nearby = network.nearby([(photo.longitude, photo.latitude) for photo in photos])
            own = {station.station_id for station in members}
            return [
                photo
                for photo, places in zip(photos, nearby, strict=True)
                if any(place.placement.station.station_id in own for place in places)
            ]

        search, gatherer = Search(), Gatherer(self.feedback, workers=4)
        for members, found in gatherer.results(search_cell, list(cells.values()), f"Searching {self.title}"):
            if isinstance(found, NoFrame):
                found.status = Status.FAILED if found.status is Status.NO_IMAGERY else found.status
                search.unresolved |= {station.station_id: found for station in members if station.station_id in asked}
            else:
                search.photos += found
        search.stop = gatherer.stop
        return search

    def fetch(self, view: View, size: int) -> Image.Image:
        photo, yaw, key = view.photo, view.yaw, f"{self.url} {view.photo.image_id}"
        content = self.cache.get(key, lambda: self.download(photo))
        with reading_an_image():
            if yaw is None and photo.panorama is None:
                # The catalogue did not say which it is.
                with Image.open(io.BytesIO(content)) as image:
                    yaw = 0 if is_panorama(image) else None
            shown = open_view(io.BytesIO(content), yaw, size)
        if is_blank(shown):
            # A placeholder may give way to the real image.
            self.cache.forget(key)
        return shown

    def still_delivers(self, view: View) -> bool:
        try:
            return bool(self.download(view.photo))
        except NoFrame:
            return False

    def _all_in(self, box: Box, near: list[Box]) -> list[Photo]:
        if not (near := [other for other in near if box.meets(other)]):
            return []
        if box.side < LARGEST_BOX_DEGREES:
            try:
                return self.photos_in(box)
            except Crowded as crowded:
                if box.side < SMALLEST_BOX_DEGREES:
                    if crowded.photos is None:
                        raise NoFrame(Status.FAILED, f"{self.title} refuses even the smallest search here.") from None
                    return crowded.photos
        return [photo for half in box.halves() for photo in self._all_in(half, near)]


def readable(read: Callable[[Any], Photo], items: list[Any]) -> list[Photo]:
    """A stray item with no place is left out. If none can be read, the service's replies have changed."""
    photos = []
    for item in items:
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            photos.append(read(item))
    if len(items) > 1 and not photos:
        raise NoFrame(Status.FAILED, "The service lists photos in a form that this version cannot read.")
    return photos


def aimed(photo: Photo, heading: Any) -> Photo:
    """With this heading, if it is one. Uploaders write -1 for unknown."""
    known = isinstance(heading, int | float) and math.isfinite(heading) and heading != -1
    return replace(photo, heading=heading % 360) if known else photo
