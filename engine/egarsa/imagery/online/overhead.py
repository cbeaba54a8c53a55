"""A place from above, from the user's own XYZ tiles."""

import io
import math
from itertools import product

import requests
from PIL import Image

from egarsa.domain import Status
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import on_tiles
from egarsa.imagery.online.service import Service
from egarsa.imagery.quality import is_blank
from egarsa.imagery.source import NoFrame
from egarsa.io.images import open_upright

# A tile is then about 70 m across.
ZOOM = 19
PIXELS = 256
REQUESTS_A_SECOND = 50


class Overhead:
    def __init__(self, template: str, feedback: Feedback) -> None:
        if not template.startswith(("http://", "https://")) or not all(f"{{{name}}}" in template for name in "zxy"):
            raise InputError("The overhead tiles' address must be a URL with {z}, {x} and {y} in it.")
        self.template = template
        self.service = Service("The tile server", REQUESTS_A_SECOND, feedback)

    def view(self, longitude: float, latitude: float) -> Image.Image | None:
        """One tile's worth, centred on the place. None where the server has no imagery."""
        left, top = (value - 0.5 for value in on_tiles(longitude, latitude, ZOOM))
        view = Image.new("RGB", (PIXELS, PIXELS))
        for x, y in product(*((math.floor(edge), math.floor(edge) + 1) for edge in (left, top))):
            url = self.template.replace("{z}", str(ZOOM)).replace("{x}", str(x)).replace("{y}", str(y))
            try:
                tile = open_upright(io.BytesIO(self.service.image(url, _stop_if_refused)))
            except NoFrame as fault:
                if fault.status is Status.FAILED:
                    raise
                return None
            view.paste(tile.resize((PIXELS, PIXELS)), (round((x - left) * PIXELS), round((y - top) * PIXELS)))
        return None if is_blank(view) else view


def _stop_if_refused(reply: requests.Response) -> None:
    # Without the reply's text, which could repeat a key that is part of the address.
    if reply.status_code in (400, 401, 403):
        raise Stopped(f"The tile server refused the request (HTTP {reply.status_code}). Check its address and key.")
