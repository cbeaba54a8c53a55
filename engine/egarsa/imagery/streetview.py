"""Street View as an imagery source. Its images stay in memory: only a panorama's id may be kept."""

import math

from PIL import Image

from egarsa.digest import digest
from egarsa.feedback import Feedback
from egarsa.imagery.gathering import Gatherer
from egarsa.imagery.source import NoFrame, Search
from egarsa.imagery.streetview_client import SOURCE, StreetViewClient
from egarsa.survey import Frame, Network, Photo, Placement


class StreetView:
    name = SOURCE
    billed = True

    def __init__(self) -> None:
        self.client = StreetViewClient()

    def search(self, network: Network, held: list[Photo], feedback: Feedback) -> Search:
        search, gatherer = Search(), Gatherer(feedback)
        # Panoramas that are paid for stay, even if Google has since dropped them or cannot be reached.
        panoramas = {photo.image_id: photo for photo in held if photo.source == SOURCE}
        radius = math.ceil(network.reach_m)
        found = gatherer.map(lambda s: self.client.nearest(s.longitude, s.latitude, radius), network.stations)
        for done, (station, photo) in enumerate(zip(network.stations, found, strict=True), 1):
            if isinstance(photo, NoFrame):
                search.unresolved[station.station_id] = photo
            elif photo:
                panoramas.setdefault(photo.image_id, photo)
            feedback.progress("Finding panoramas", done, len(network.stations))
        search.photos, search.stop = list(panoramas.values()), gatherer.stop
        return search

    def frame(self, photo: Photo, placement: Placement) -> Frame:
        heading = round(placement.road_heading) % 360
        return Frame(digest(SOURCE, photo.image_id, heading), placement, photo=photo, heading=heading)

    def fetch(self, frame: Frame, size: int) -> Image.Image:
        assert frame.photo and frame.heading is not None
        return self.client.image(frame.photo.image_id, frame.heading)[0]
