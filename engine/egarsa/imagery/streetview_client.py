"""The Google Street View Static API. No message from here holds a URL, since URLs hold the key."""

import base64
import hmac
import io
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlencode

import requests
from PIL import Image

from egarsa import web
from egarsa.errors import InputError, Stopped
from egarsa.imagery.gathering import WORKERS
from egarsa.imagery.source import NoFrame
from egarsa.pictures import UNREADABLE, open_upright
from egarsa.survey import Photo, Status

SOURCE = "streetview"
TIMEOUT_S = 30
FREE_IMAGES_A_MONTH = 10_000
USD_PER_IMAGE = 0.007
TERMS = (
    "Google's terms forbid storing Street View images, and restrict deriving data from them and using them "
    "to train or test models. You need the right to this use, such as Google's written permission. Your own "
    "photos have no such limit, and Mapillary and Panoramax publish theirs under open licences."
)
# Retries of a reply that arrives but is garbled, which the session's own retries cannot see.
GARBLED_RETRIES = 2

T = TypeVar("T")


class _Garbled(Exception):
    pass


def price(images: int) -> str:
    return (
        f"{images:,} Street View images: at most USD {images * USD_PER_IMAGE:,.2f} at Google's list price, "
        f"less what is left of its free {FREE_IMAGES_A_MONTH:,} a month"
    )


def sign(path_and_query: str, secret: str) -> str:
    key = base64.b64decode(secret, altchars=b"-_", validate=True)
    return base64.urlsafe_b64encode(hmac.digest(key, path_and_query.encode(), "sha1")).decode()


class StreetViewClient:
    def __init__(self) -> None:
        self.url = (os.environ.get("EGARSA_STREETVIEW_URL") or "https://maps.googleapis.com").rstrip("/")
        self.key = web.secret("EGARSA_STREETVIEW_KEY")
        self.secret = web.secret("EGARSA_STREETVIEW_SECRET")
        if not self.key:
            raise InputError(
                "Street View needs an API key. Set EGARSA_STREETVIEW_KEY, or in QGIS choose stored credentials."
            )
        try:
            sign("", self.secret)
        except ValueError:
            raise InputError("The Street View signing secret is not URL-safe base64. Copy it again.") from None
        self.session = web.retrying_session(WORKERS)

    def nearest(self, longitude: float, latitude: float, radius_m: int) -> Photo | None:
        """The nearest outdoor panorama. Free."""
        query = {"location": f"{latitude:.7f},{longitude:.7f}", "radius": radius_m, "source": "outdoor"}
        return self._get("/maps/api/streetview/metadata", query, _read_metadata)

    def exists(self, pano_id: str) -> bool:
        """Whether this very panorama is still served. Free."""
        photo = self._get("/maps/api/streetview/metadata", {"pano": pano_id}, _read_metadata)
        return photo is not None and photo.image_id == pano_id

    def image(self, pano_id: str, heading: float) -> tuple[Image.Image, bytes]:
        """One view, decoded and as it arrived. Billed."""
        view = {"pano": pano_id, "heading": f"{heading:g}", "size": "640x640", "fov": 90, "pitch": 0}
        return self._get("/maps/api/streetview", view | {"return_error_code": "true"}, _read_image)

    def _get(self, path: str, query: dict[str, Any], read: Callable[[requests.Response], T]) -> T:
        target = f"{path}?{urlencode(query | {'key': self.key})}"
        if self.secret:
            target += f"&signature={sign(target, self.secret)}"
        for attempt in range(1 + GARBLED_RETRIES):
            time.sleep(attempt * web.BACKOFF_S)
            try:
                reply = self.session.get(self.url + target, timeout=TIMEOUT_S)
                _stop_if_refused(reply)
                return read(reply)
            except requests.exceptions.ChunkedEncodingError:
                fault = "its reply broke off"
            except _Garbled as garbled:
                fault = str(garbled)
            except requests.RequestException as error:
                fault = web.describe(error)
                break
        raise NoFrame(Status.FAILED, f"Street View did not answer: {fault}.")


def _stop_if_refused(reply: requests.Response) -> None:
    if reply.status_code in (401, 403):
        raise _refusal(web.excerpt(reply))
    if reply.status_code == 429:
        raise _spent()
    if reply.status_code >= 500:
        raise NoFrame(Status.FAILED, f"Street View did not answer ({web.excerpt(reply)}).")


def _refusal(detail: str) -> Stopped:
    return Stopped(
        f"Google refused the Street View request ({detail}). Check the key, its signing secret and its quota, "
        "and that its project has billing and the Street View Static API enabled."
    )


def _spent() -> Stopped:
    return Stopped("The Street View quota is spent. Raise it, or run the same command again later.")


def _read_metadata(reply: requests.Response) -> Photo | None:
    try:
        found = reply.json()
        status = found["status"]
        if status == "OK":
            place = float(found["location"]["lng"]), float(found["location"]["lat"])
            return Photo(
                SOURCE,
                found["pano_id"],
                *place,
                captured=found.get("date"),
                credit=found.get("copyright"),
                panorama=True,
            )
    except (ValueError, KeyError, TypeError):
        raise _Garbled(f"its reply is not a panorama's metadata (HTTP {reply.status_code})") from None
    if status in ("ZERO_RESULTS", "NOT_FOUND"):
        return None
    if status == "REQUEST_DENIED":
        raise _refusal(web.redact(str(found.get("error_message", status))))
    if status == "OVER_QUERY_LIMIT":
        raise _spent()
    raise _Garbled(f"it reports {web.redact(str(status)):.40}")


def _read_image(reply: requests.Response) -> tuple[Image.Image, bytes]:
    if reply.status_code == 404:
        raise NoFrame(Status.NO_IMAGERY, "Street View no longer has this panorama.")
    if reply.status_code != 200:
        raise NoFrame(Status.FAILED, f"Street View rejected the request ({web.excerpt(reply)}).")
    try:
        return open_upright(io.BytesIO(reply.content)), reply.content
    except UNREADABLE:
        raise _Garbled("its reply is not an image") from None
