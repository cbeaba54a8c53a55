"""A server's answer to a fixed image, which shows when the weights behind a name have changed."""

import math
from typing import Any

from PIL import Image, ImageDraw

from egarsa.audit.answer import Fingerprint
from egarsa.audit.schema import Form
from egarsa.model.served.client import ChatServer, Request

PROBE_SIZE = (317, 238)


def take_fingerprint(server: ChatServer, request: Request) -> Fingerprint | None:
    """The `request` asks for an audit of `probe_image`. Returns None if it fails."""
    for replies in server.stream([(0, request)]):
        reply = replies[0][1]
        # An answer that is cut off, or is no audit, still tells one model from another.
        if not reply.fault:
            audit = reply.answer(Form.FULL).audit
            risk = audit.overall_risk_level if audit else None
            return Fingerprint(text=reply.text, risk=risk, choices=_choices(reply.logprobs))
        server.feedback.warning(f"The model could not be checked with a fixed test image. {reply.fault}")
    return None


def probe_image() -> Image.Image:
    """A drawing of a road. It must never change, since stored fingerprints are answers to it."""
    image = Image.new("RGB", PROBE_SIZE, "#9cc3e6")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 100, 317, 238), "#4f7942")
    draw.polygon([(150, 100), (168, 100), (290, 238), (28, 238)], "#555555")
    draw.rectangle((250, 60, 256, 190), "#3b2a1a")
    return image


def _choices(tokens: list[dict[str, Any]]) -> list[dict[str, float]]:
    """The five likeliest choices at each token. There are none if the server gives no sound log-probabilities."""
    try:
        choices = [{top["token"]: float(top["logprob"]) for top in token["top_logprobs"][:5]} for token in tokens]
    except (ValueError, LookupError, TypeError):
        return []
    return [own for own in ({t: p for t, p in own.items() if math.isfinite(p)} for own in choices) if own]
