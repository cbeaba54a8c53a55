"""Trying each service, and its key, with a request that is free."""

from egarsa.domain import MAPILLARY, PANORAMAX, STREET_VIEW
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.online.mapillary import Mapillary
from egarsa.imagery.online.panoramax import Panoramax
from egarsa.imagery.online.streetview_client import StreetViewClient
from egarsa.imagery.source import NoFrame
from egarsa.io import http

KEYS = {STREET_VIEW: "EGARSA_STREETVIEW_KEY", MAPILLARY: "EGARSA_MAPILLARY_TOKEN"}
# Any small place will do.
BOX = "90.4125,23.8103,90.4126,23.8104"


def check_services(names: list[str], feedback: Feedback) -> list[tuple[str, bool]]:
    """What was found, and whether it works. With no names, for each service that has a key set."""
    requests = {
        STREET_VIEW: lambda: StreetViewClient(feedback).nearest(90.4125, 23.8103, 50),
        MAPILLARY: lambda: Mapillary(feedback).graph("images", bbox=BOX, fields="id", limit=1),
        PANORAMAX: lambda: Panoramax(feedback).ask(bbox=BOX, limit=1),
    }
    findings = []
    for name in names or [name for name, variable in KEYS.items() if http.secret(variable)]:
        if name not in requests:
            raise InputError(f"The services are {', '.join(requests)}, not {name}.")
        try:
            requests[name]()
            findings.append((f"{name} answers{', and accepts the key' if name in KEYS else ''}.", True))
        except (InputError, Stopped, NoFrame) as fault:
            findings.append((f"{name}: {http.redact(str(fault))}", False))
    return findings
