"""Street View as an imagery source. Its images stay in memory: only a panorama's id may be kept."""

import io
import math
from dataclasses import replace

from PIL import Image

from egarsa.domain import Network, Photo, Station, View
from egarsa.feedback import Feedback
from egarsa.imagery.fetching import Gatherer
from egarsa.imagery.online.service import CONNECTIONS
from egarsa.imagery.online.streetview_client import STREET_VIEW, StreetViewClient
from egarsa.imagery.source import NoFrame, OnlineSource, Search
from egarsa.io.digest import digest
from egarsa.io.images import open_upright


class StreetView(OnlineSource):
    name = STREET_VIEW

    def __init__(self, feedback: Feedback) -> None:
        self.feedback = feedback
        self.client = StreetViewClient(feedback)

    def check(self) -> None:
        self.client.nearest(90.4125, 23.8103, 50)

    def search(self, network: Network, stations: list[Station]) -> Search:
        search, gatherer = Search(), Gatherer(self.feedback, CONNECTIONS)
        radius = math.ceil(network.reach_m)
        for station, found in gatherer.results(
            lambda s: self.client.nearest(s.longitude, s.latitude, radius), stations, "Searching Street View"
        ):
            if isinstance(found, NoFrame):
                search.unresolved[station.station_id] = found
            elif found:
                search.photos.append(replace(found, is_only_nearest=True))
        search.stop = gatherer.stop
        return search

    def recall(self, held: list[View]) -> list[View]:
        return [replace(view, photo=replace(view.photo, is_only_nearest=True)) for view in super().recall(held)]

    def views(self, photo: Photo, road_heading: float) -> list[View]:
        headings = [(round(road_heading) + half) % 360 for half in (0, 180)]
        return [View(digest(STREET_VIEW, photo.image_id, heading), photo, heading) for heading in headings]

    def fetch(self, view: View, size: int) -> Image.Image:
        return open_upright(io.BytesIO(self.client.image(view.photo.image_id, view.heading or 0, self.budget)))
