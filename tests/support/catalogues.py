"""Stand-ins for Mapillary and Panoramax, on loopback."""

import math
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

import mapbox_vector_tile

from tests.support.samples import noise, place
from tests.support.servers import Reply, StandIn, jpeg


@dataclass
class Picture:
    id: str
    position: tuple
    heading: float | None = 90
    year: int = 2024
    panorama: bool = False
    # An image or a reply, in place of noise.
    content: object = None
    sequence: str = "drive"
    second: int = 0
    # With every optional field left out.
    bare: bool = False

    @property
    def taken(self):
        return datetime(self.year, 3, 1, 4, 30, self.second, tzinfo=UTC)


class Catalogue(StandIn):
    def __init__(self):
        super().__init__()
        self.pictures = {}
        # Ids, each time that an image was sent whole.
        self.sent = []

    def add(self, east, north=0, **details):
        name = str(10**15 + len(self.pictures))
        self.pictures[name] = Picture(name, place(east, north), **details)
        return name

    @property
    def searches(self):
        return [request for request in self.requests if "bbox" in request.query]

    def within(self, bbox):
        west, south, east, north = map(float, bbox.split(","))
        return [p for p in self.pictures.values() if west <= p.position[0] <= east and south <= p.position[1] <= north]

    def image(self, name):
        content = self.pictures[name].content or noise(zlib.crc32(name.encode()))
        self.sent.append(name)
        return content if isinstance(content, Reply) else jpeg(content)


def graph_error(message, code, status=500):
    return Reply({"error": {"message": message, "type": "MLYApiException", "code": code}}, status)


class Mapillary(Catalogue):
    NAME = "mapillary"
    TOKEN = "MLY|123|0f0f0f"

    def __init__(self):
        super().__init__()
        self.bad_token_status = 500
        # Past so many images in a box, a search fails.
        self.densest = math.inf
        # The limit of 0.01 is on a box's side, or else on its area.
        self.limits_side = True
        self.search_is_blind = False

    def reply(self, request):
        if request.path.startswith("/cdn/"):
            return (
                Reply(b"Token sent to the CDN", 400)
                if "Authorization" in request.headers
                else self.image(request.path[5:])
            )
        if self.TOKEN not in (
            request.query.get("access_token"),
            request.headers.get("Authorization", "").removeprefix("OAuth "),
        ):
            return graph_error(
                f"Invalid OAuth 2.0 Access Token {request.headers['Authorization']}", 190, self.bad_token_status
            )
        if request.path.startswith("/maps/vtp/mly1_public/2/14/"):
            return self._tile(*map(int, request.path.split("/")[-2:]))
        fields = request.query.get("fields", "id").split(",")
        if request.path == "/images":
            return self._search(request.query, fields)
        if request.path == "/":
            return Reply({name: self._entity(self.pictures[name], fields) for name in request.query["ids"].split(",")})
        picture = self.pictures.get(request.path[1:])
        return Reply(self._entity(picture, fields)) if picture else graph_error("Object does not exist", 100, 400)

    def _search(self, query, fields):
        west, south, east, north = map(float, query["bbox"].split(","))
        if (max(east - west, north - south) if self.limits_side else (east - west) * (north - south)) >= 0.01:
            return graph_error("Bounding box area is too large. Maximum allowed area is 0.010 square degrees", 1)
        found = [] if self.search_is_blind else self.within(query["bbox"])
        if len(found) > self.densest:
            return graph_error("Please reduce the amount of data you're asking for, then retry your request", 1)
        # Cut without a word, and in no order of distance.
        return Reply(
            {"data": [self._entity(picture, fields) for picture in found[: min(2000, int(query.get("limit", 2000)))]]}
        )

    def _entity(self, picture, fields):
        point = {"type": "Point", "coordinates": picture.position}
        entity = {"id": picture.id, "geometry": point, "thumb_1024_url": f"{self.url}/cdn/{picture.id}?oe=1"}
        if not picture.bare:
            entity |= {
                # As uploaded, 30 m and 90° out.
                "geometry": point | {"coordinates": (picture.position[0], picture.position[1] + 0.00027)},
                "computed_geometry": point,
                "compass_angle": picture.heading and picture.heading + 90,
                "computed_compass_angle": picture.heading,
                "is_pano": picture.panorama,
                "captured_at": int(picture.taken.timestamp() * 1000),
                "sequence": picture.sequence,
                "creator": {"username": "example", "id": "2"},
                "thumb_2048_url": entity["thumb_1024_url"],
            }
        return {name: value for name, value in entity.items() if name in fields and value is not None}

    def _tile(self, x, y):
        features = []
        for picture in self.pictures.values():
            across = 2**14 * (picture.position[0] + 180) / 360 - x
            down = 2**14 * (1 - math.asinh(math.tan(math.radians(picture.position[1]))) / math.pi) / 2 - y
            if 0 <= across < 1 and 0 <= down < 1:
                features.append(
                    {"geometry": f"POINT({4096 * across} {4096 * (1 - down)})", "properties": {"id": int(picture.id)}}
                )
        return Reply(mapbox_vector_tile.encode([{"name": "image", "features": features}]) if features else b"")


class Panoramax(Catalogue):
    NAME = "panoramax"

    def __init__(self):
        super().__init__()
        # With a page size, it links to the next page. Without, it stops at the limit.
        self.page = None
        self.redirects = False

    def reply(self, request):
        if request.path.startswith("/assets/") and self.redirects:
            return Reply(b"", 302, {"Location": request.path.replace("assets", "store")})
        if request.path.startswith(("/assets/", "/store/")):
            return self.image(request.path.rpartition("/")[2])
        limit, start = int(request.query.get("limit", 10)), int(request.query.get("start", 0))
        if request.path != "/api/search" or not 1 <= limit <= 10_000:
            return Reply({"message": "Bad request", "status": 400}, 400)
        found, end = self.within(request.query["bbox"]), start + min(limit, self.page or limit)
        onward = {"rel": "next", "href": f"{self.url}/api/search?{urlencode(request.query | {'start': end})}"}
        links = [onward] if self.page and end < len(found) else []
        return Reply({"type": "FeatureCollection", "links": links, "features": list(map(self._item, found[start:end]))})

    def _item(self, picture):
        item = {
            "type": "Feature",
            "id": picture.id,
            "geometry": {"type": "Point", "coordinates": picture.position},
            "properties": {"pers:interior_orientation": {}},
            "assets": {"sd": {"href": f"{self.url}/assets/{picture.id}"}},
        }
        if not picture.bare:
            item |= {"collection": picture.sequence, "providers": [{"name": "example", "roles": ["producer"]}]}
            item["properties"] = {
                "datetime": picture.taken.isoformat(),
                "license": "etalab-2.0",
                "pers:interior_orientation": {"field_of_view": 360 if picture.panorama else 70},
            } | ({} if picture.heading is None else {"view:azimuth": picture.heading})
        return item
