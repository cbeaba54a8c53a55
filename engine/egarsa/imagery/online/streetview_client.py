"""The Google Street View Static API. No message from here holds a URL, since URLs hold the key."""

import base64
import hmac
from typing import Any
from urllib.parse import urlencode

import requests

from egarsa.domain import Photo
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.online.service import Service, Throttled, raise_if_transient
from egarsa.imagery.source import Budget
from egarsa.io import http
from egarsa.io.retry import TransientError

STREET_VIEW = "streetview"
# Google allows 30,000 a minute.
REQUESTS_A_SECOND = 400


def sign(path_and_query: str, secret: str) -> str:
    key = base64.b64decode(secret, altchars=b"-_", validate=True)
    return base64.urlsafe_b64encode(hmac.digest(key, path_and_query.encode(), "sha1")).decode()


class StreetViewClient:
    def __init__(self, feedback: Feedback) -> None:
        self.url = http.address("EGARSA_STREETVIEW_URL", "https://maps.googleapis.com")
        self.key = http.secret("EGARSA_STREETVIEW_KEY")
        self.secret = http.secret("EGARSA_STREETVIEW_SECRET")
        if not self.key:
            raise InputError(
                "Street View needs an API key. Set EGARSA_STREETVIEW_KEY, or in QGIS choose stored credentials."
            )
        try:
            sign("", self.secret)
        except ValueError:
            raise InputError("The Street View signing secret is not URL-safe base64. Copy it again.") from None
        self.service = Service("Street View", REQUESTS_A_SECOND, feedback)

    def nearest(self, longitude: float, latitude: float, radius_m: int) -> Photo | None:
        """The nearest outdoor panorama. Free."""
        query = {"location": f"{latitude:.7f},{longitude:.7f}", "radius": radius_m, "source": "outdoor"}
        return self.service.ask(self._url("/metadata", query), _read_metadata)

    def exists(self, pano_id: str) -> bool:
        """Whether this very panorama is still served. Free."""
        photo = self.service.ask(self._url("/metadata", {"pano": pano_id}), _read_metadata)
        return photo is not None and photo.image_id == pano_id

    def image(self, pano_id: str, heading: float, budget: Budget | None = None) -> bytes:
        """One view. Billed."""
        view = {"pano": pano_id, "heading": f"{heading:g}", "size": "640x640", "fov": 90, "pitch": 0}
        return self.service.image(self._url("", view | {"return_error_code": "true"}), _stop_if_refused, budget)

    def _url(self, endpoint: str, query: dict[str, Any]) -> str:
        target = f"/maps/api/streetview{endpoint}?{urlencode(query | {'key': self.key})}"
        return self.url + target + (f"&signature={sign(target, self.secret)}" if self.secret else "")


def _stop_if_refused(reply: requests.Response) -> None:
    if reply.status_code in (401, 403):
        raise _refusal(http.excerpt(reply))


def _refusal(detail: str) -> Stopped:
    return Stopped(
        f"Google refused the Street View request ({detail}). Check the key, its signing secret and its quota, "
        "and that its project has billing and the Street View Static API enabled."
    )


def _read_metadata(reply: requests.Response) -> Photo | None:
    _stop_if_refused(reply)
    raise_if_transient(reply)
    try:
        found = reply.json()
        status = found["status"]
        if status == "OK":
            place = float(found["location"]["lng"]), float(found["location"]["lat"])
            return Photo(
                STREET_VIEW,
                found["pano_id"],
                *place,
                captured=found.get("date"),
                credit=found.get("copyright"),
                licence="Google Maps Platform Terms",
                panorama=True,
            )
    except (ValueError, KeyError, TypeError):
        raise TransientError(f"its reply is not a panorama's metadata (HTTP {reply.status_code})") from None
    if status in ("ZERO_RESULTS", "NOT_FOUND"):
        return None
    if status == "REQUEST_DENIED":
        raise _refusal(http.redact(str(found.get("error_message", status))))
    if status == "OVER_QUERY_LIMIT":
        raise Throttled
    raise TransientError(f"it reports {http.redact(str(status)):.40}")
