"""Panoramax's STAC API as an imagery source."""

from datetime import datetime
from typing import Any
from urllib.parse import urljoin

import requests

from egarsa.domain import Photo, Status
from egarsa.feedback import Feedback
from egarsa.imagery.online.catalogue import TRIAL_BOX, Box, Catalogue, Crowded, aimed, readable
from egarsa.imagery.online.service import Service, raise_if_transient
from egarsa.imagery.source import NoFrame
from egarsa.io import http
from egarsa.io.retry import TransientError

PAGE = 1000
# After so many, the box is split instead, which also ends links that run in a circle.
MAX_PAGES = 20
# It publishes no limit, and is run by volunteers.
REQUESTS_A_SECOND = 50


class Panoramax(Catalogue):
    name = "panoramax"

    def __init__(self, feedback: Feedback) -> None:
        super().__init__(feedback)
        self.url = http.address("EGARSA_PANORAMAX_URL", "https://api.panoramax.xyz/api")
        self.service = Service(self.title, REQUESTS_A_SECOND, feedback, waits_out_limits=True)

    def check(self) -> None:
        self.ask(bbox=TRIAL_BOX, limit=1)

    def photos_in(self, box: Box) -> list[Photo]:
        """Some servers link to the next page, and some just stop at the limit."""
        page, photos = self.ask(bbox=str(box), limit=PAGE), list[Photo]()
        for _ in range(MAX_PAGES):
            photos += readable(_photo, page["features"])
            link = next((link for link in page.get("links") or [] if link.get("rel") == "next"), None)
            if not link or not page["features"]:
                if len(page["features"]) < PAGE:
                    return photos
                break
            url = urljoin(f"{self.url}/", link["href"])
            page = self.service.ask(url, _read_page, link.get("method", "GET"), json=link.get("body"))
        raise Crowded(photos)

    def download(self, photo: Photo) -> bytes:
        if not photo.file:
            raise NoFrame(Status.NO_IMAGERY, "Panoramax offers no file for this image.")
        return self.service.image(urljoin(f"{self.url}/", photo.file), lambda reply: None)

    def ask(self, **query: object) -> dict[str, Any]:
        return self.service.ask(f"{self.url}/search", _read_page, params=query)


def _read_page(reply: requests.Response) -> dict[str, Any]:
    raise_if_transient(reply)
    if reply.status_code != 200:
        raise NoFrame(Status.FAILED, f"Panoramax rejected the search ({http.excerpt(reply)}).")
    try:
        page = reply.json()
        if isinstance(page["features"], list):
            return page
    except (ValueError, KeyError, TypeError):
        pass
    raise TransientError("its reply is not a list of pictures")


def _photo(item: dict[str, Any]) -> Photo:
    about, assets = item.get("properties") or {}, item.get("assets") or {}
    try:
        taken = datetime.fromisoformat(about["datetime"])
    except (KeyError, TypeError, ValueError):
        taken = None
    authors = [p["name"] for p in item.get("providers") or [] if "producer" in (p.get("roles") or []) and p.get("name")]
    licences = [link.get("href") for link in item.get("links") or [] if link.get("rel") == "license"]
    field_of_view = (about.get("pers:interior_orientation") or {}).get("field_of_view")
    photo = Photo(
        Panoramax.name,
        str(item["id"]),
        float(item["geometry"]["coordinates"][0]),
        float(item["geometry"]["coordinates"][1]),
        captured=taken.date().isoformat() if taken else None,
        credit=", ".join(authors) or about.get("geovisio:producer"),
        licence=about.get("license") or next(iter(licences), None),
        file=(assets.get("sd") or assets.get("hd") or {}).get("href"),
        panorama=field_of_view == 360 if field_of_view else None,
        sequence=item.get("collection") or "",
        taken=taken.timestamp() if taken else None,
    )
    return aimed(photo, about.get("view:azimuth"))
