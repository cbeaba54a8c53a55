"""Mapillary's Graph API as an imagery source."""

from datetime import UTC, datetime
from functools import lru_cache
from itertools import product
from typing import Any

import requests

from egarsa.domain import Photo, Status
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import on_tiles
from egarsa.imagery.online.catalogue import TRIAL_BOX, Box, Catalogue, Crowded, aimed, readable
from egarsa.imagery.online.service import Service, Throttled, raise_if_transient
from egarsa.imagery.source import NoFrame
from egarsa.io import http
from egarsa.io.retry import TransientError

PAGE = 2000
FIELDS = (
    "id,geometry,computed_geometry,compass_angle,computed_compass_angle,"
    "is_pano,camera_type,captured_at,sequence,creator"
)
# The preferred first.
THUMBNAILS = ("thumb_2048_url", "thumb_1024_url", "thumb_original_url")
LICENCE = "CC-BY-SA-4.0"
# The only level whose tiles list single images.
ZOOM = 14
IDS_A_REQUEST = 50
# Mapillary allows 10,000 searches a minute, and more of other requests.
REQUESTS_A_SECOND = 150


class _Expired(Exception):
    pass


class Mapillary(Catalogue):
    name = "mapillary"

    def __init__(self, feedback: Feedback) -> None:
        super().__init__(feedback)
        self.url = http.address("EGARSA_MAPILLARY_URL", "https://graph.mapillary.com")
        self.tiles_url = http.address("EGARSA_MAPILLARY_URL", "https://tiles.mapillary.com")
        self.api = Service(self.title, REQUESTS_A_SECOND, feedback, waits_out_limits=True)
        self.images = Service(self.title, REQUESTS_A_SECOND, feedback, waits_out_limits=True)
        self.tile = lru_cache(8)(self._tile)

    def require_keys(self) -> None:
        token()

    def check(self) -> None:
        self.graph("images", bbox=TRIAL_BOX, fields="id", limit=1)

    def photos_in(self, box: Box) -> list[Photo]:
        found = self.graph("images", bbox=str(box), fields=FIELDS, limit=PAGE).get("data")
        if not isinstance(found, list):
            raise NoFrame(Status.FAILED, "Mapillary's reply to a search lists no images.")
        photos = readable(_photo, found or self._from_tiles(box))
        if len(found) >= PAGE:
            raise Crowded(photos)
        return photos

    def download(self, photo: Photo) -> bytes:
        def check(reply: requests.Response) -> None:
            if reply.status_code == 403:
                raise _Expired

        # Links expire, so each is asked for when it is needed, and again if it is refused.
        for _ in range(3):
            links = self.graph(photo.image_id, fields=",".join(THUMBNAILS))
            link = next(filter(None, map(links.get, THUMBNAILS)), None)
            if not link:
                raise NoFrame(Status.NO_IMAGERY, "Mapillary offers no file for this image.")
            try:
                return self.images.image(link, check)
            except _Expired:
                continue
        raise NoFrame(Status.FAILED, "Mapillary refuses its own link to this image.")

    def graph(self, path: str, **query: object) -> dict[str, Any]:
        headers = {"Authorization": f"OAuth {token()}"}
        return self.api.ask(f"{self.url}/{path}", _read_graph, params=query, headers=headers)

    def _from_tiles(self, box: Box) -> list[dict[str, Any]]:
        """A search sometimes finds nothing where the coverage tiles show images."""
        (left, bottom), (right, top) = on_tiles(box.west, box.south, ZOOM), on_tiles(box.east, box.north, ZOOM)
        tiles = product(range(int(left), int(right) + 1), range(int(top), int(bottom) + 1))
        ids = [i for tile in tiles for i, x, y in self.tile(*tile) if left <= x <= right and top <= y <= bottom]
        return [
            image
            for start in range(0, len(ids), IDS_A_REQUEST)
            for image in self._by_id(ids[start : start + IDS_A_REQUEST])
        ]

    def _by_id(self, ids: list[str]) -> list[dict[str, Any]]:
        try:
            return list(self.graph("", ids=",".join(ids), fields=FIELDS).values())
        except NoFrame as fault:
            if fault.status is Status.FAILED:
                raise
        # Tiles still list images that were deleted, and one such id fails the whole request.
        return [image for one in ids for image in self._by_id([one])] if len(ids) > 1 else []

    def _tile(self, x: int, y: int) -> list[tuple[str, float, float]]:
        """Each image's id, and its place in tiles from the world's north-west corner."""
        import mapbox_vector_tile
        from google.protobuf.message import DecodeError

        def read(reply: requests.Response) -> list[tuple[str, float, float]]:
            if reply.status_code in (204, 404):
                return []
            if reply.status_code != 200 or reply.content.startswith(b"{"):
                _read_graph(reply)
            try:
                layer = mapbox_vector_tile.decode(reply.content, default_options={"y_coord_down": True}).get("image")
            except DecodeError:
                raise TransientError("its reply is not a coverage tile") from None
            return [
                (str(image["properties"]["id"]), x + across / layer["extent"], y + down / layer["extent"])
                for image in (layer["features"] if layer else [])
                for across, down in [image["geometry"]["coordinates"]]
            ]

        url = f"{self.tiles_url}/maps/vtp/mly1_public/2/{ZOOM}/{x}/{y}"
        return self.api.ask(url, read, params={"access_token": token()})


def token() -> str:
    if value := http.secret("EGARSA_MAPILLARY_TOKEN"):
        return value
    raise InputError(
        "Mapillary needs a client token, which is free at mapillary.com/developer. Set EGARSA_MAPILLARY_TOKEN, "
        "or in QGIS choose stored credentials."
    )


def _read_graph(reply: requests.Response) -> dict[str, Any]:
    """The body says what is wrong: a bad token, a crowded box and an outage all come as HTTP 500."""
    try:
        body = reply.json()
    except ValueError:
        body = None
    error = body.get("error") if isinstance(body, dict) else None
    code, message = (error.get("code"), str(error.get("message"))) if isinstance(error, dict) else (None, "")
    if code == 190 or reply.status_code == 401:
        raise Stopped(f"Mapillary refused the token ({http.excerpt(reply)}). Check EGARSA_MAPILLARY_TOKEN.")
    if message.startswith("Bounding box area is too large") or "reduce the amount of data" in message:
        raise Crowded
    if code == 4:
        raise Throttled
    if code == 100 and "does not exist" in message:
        raise NoFrame(Status.NO_IMAGERY, "Mapillary no longer has this image.")
    raise_if_transient(reply)
    if reply.status_code != 200:
        raise NoFrame(Status.FAILED, f"Mapillary rejected the request ({http.excerpt(reply)}).")
    if error or not isinstance(body, dict):
        raise TransientError(f"its reply is not what was asked for ({http.excerpt(reply)})")
    return body


def _photo(image: dict[str, Any]) -> Photo:
    # The computed values are corrected by reconstruction, and may be missing.
    place = image.get("computed_geometry") or image["geometry"]
    taken = image["captured_at"] / 1000 if image.get("captured_at") else None
    kind = image.get("camera_type")
    photo = Photo(
        Mapillary.name,
        str(image["id"]),
        float(place["coordinates"][0]),
        float(place["coordinates"][1]),
        captured=datetime.fromtimestamp(taken, UTC).date().isoformat() if taken and 0 < taken < 2**33 else None,
        credit=(image.get("creator") or {}).get("username"),
        licence=LICENCE,
        panorama=image.get("is_pano", kind and kind in ("spherical", "equirectangular")),
        sequence=image.get("sequence") or "",
        taken=taken,
    )
    return aimed(aimed(photo, image.get("compass_angle")), image.get("computed_compass_angle"))
