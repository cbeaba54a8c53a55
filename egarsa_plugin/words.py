"""Translation, and the words and colours that the plugin shares with the engine."""

from __future__ import annotations

import re
from typing import Any

from qgis.PyQt.QtCore import QCoreApplication

LEVELS = ("Low", "Medium", "High")
NOT_SEEN = "Not seen"
COLOURS = {"High": "#99000d", "Medium": "#f5782a", "Low": "#ffe680"}
GREY = "#a0a0a0"
# A hazard that was looked for and not seen. It must differ from grey, which is unknown.
CLEAR = "#f7f7f7"


def tr(text: str) -> str:
    # The context that pylupdate gives a bare tr().
    return QCoreApplication.translate("@default", text)


def level_name(level: str | None) -> str:
    names = {"High": tr("High"), "Medium": tr("Medium"), "Low": tr("Low"), NOT_SEEN: tr("Not seen")}
    return names[level] if level else tr("Not assessed")


def hazard_names() -> dict[str, str]:
    """By field."""
    return {
        "h_vision": tr("Vision obstruction"),
        "h_pedest": tr("Pedestrian facilities"),
        "h_shoulder": tr("Shoulder condition"),
        "h_roadside": tr("Roadside severity"),
        "h_markings": tr("Road markings"),
        "h_junction": tr("Intersection"),
        "h_embank": tr("Embankment safety"),
        "h_speed": tr("Speed management"),
        "h_signs": tr("Traffic signs"),
        "h_skid": tr("Skid resistance"),
        "h_drainage": tr("Drainage"),
        "h_busstop": tr("Bus stoppage"),
    }


CATEGORIES = {
    "h_vision": "vision_obstruction",
    "h_pedest": "pedestrian_facilities",
    "h_shoulder": "shoulder_condition",
    "h_roadside": "roadside_severity",
    "h_markings": "road_markings",
    "h_junction": "intersection",
    "h_embank": "embankment_safety",
    "h_speed": "speed_management",
    "h_signs": "traffic_signs",
    "h_skid": "skid_resistance",
    "h_drainage": "drainage",
    "h_busstop": "bus_stoppage",
}


def chainage(metres: float) -> str:
    return "{}+{:03d}".format(*divmod(round(metres), 1000))


def duration(seconds: float) -> str:
    if seconds > 5400:
        return tr("{0:,.1f} hours").format(seconds / 3600)
    return tr("{0:.0f} min").format(seconds / 60) if seconds > 90 else tr("{0:.0f} s").format(seconds)


def credit(frame: dict[str, Any]) -> str:
    service = {"streetview": "Street View", "mapillary": "Mapillary", "panoramax": "Panoramax"}.get(frame["source"])
    return " · ".join(filter(None, (frame["credit"], service, frame["licence"], frame["captured"] or tr("undated"))))


def street_view_terms() -> str:
    return tr(
        "Each Street View image is billed. Google's terms allow keeping only the panorama id, so no image is stored. "
        "They also restrict data derived from the images, such as this map: you need the right to this use, such as "
        "Google's written permission. Your own photos have no such limit, and Mapillary and Panoramax publish theirs "
        "under open licences."
    )


def in_the_dock(message: str) -> str:
    """The engine names options as they are typed. Here they have labels."""
    labels = {
        "--overwrite": tr("Drop answers that are no longer used"),
        "--budget": tr("Most images billed"),
        "--road-field": tr("Road id"),
        "--join": tr("Join pieces that have no road id"),
        "--time-zone": tr("Camera's zone"),
        "--time-offset": tr("Clock offset"),
        "--video-start": tr("Video start"),
        "its [model] extra": tr("With the model"),
        "--gpx": tr("GPX track"),
        "--model": tr("Model"),
        "--server URL": tr("Runs on"),
        "--device cpu": tr("Runs on"),
    }
    return re.sub("|".join(map(re.escape, labels)), lambda option: f"“{labels[option[0]]}”", message)
