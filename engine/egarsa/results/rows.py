"""Deriving the layers' rows from frames and answers. What is unknown stays null; it is never Low."""

from itertools import groupby
from statistics import fmean
from typing import Any

import shapely

from egarsa.audit.answer import Answer, Provenance
from egarsa.audit.vocabulary import LEVELS, Risk, likeliest, probabilities, worst
from egarsa.results.fields import HAZARD_FIELDS, NOT_SEEN
from egarsa.survey import Frame, Segment, Status

Row = dict[str, Any]


def frame_row(frame: Frame, answer: Answer | None, provenance: Provenance) -> Row:
    placement, photo, station = frame.placement, frame.photo, frame.placement.station
    spot = photo or station
    row = {
        "geom": shapely.Point(spot.longitude, spot.latitude),
        "frame_id": frame.frame_id,
        "station_id": station.station_id,
        "segment_id": placement.segment_id,
        "road": station.road,
        "route": station.route,
        "chain_m": round(placement.chain_m, 3),
        "status": frame.status,
        "reason": frame.reason,
        "heading": None if frame.heading is None else round(frame.heading, 1) % 360,
    }
    if photo:
        row |= {name: getattr(photo, name) for name in ("source", "image_id", "file", "captured", "credit")}
        row["offset_m"] = round(placement.offset_m, 1)
    return row | (_findings(answer, provenance) if answer else {})


def _findings(answer: Answer, provenance: Provenance) -> Row:
    audit = answer.audit
    assert audit
    row: Row = {"scene": audit.location_description, "advice": audit.additional_recommendations}
    if answer.risk_logits:
        risk = likeliest(answer.risk_logits, provenance.offsets)
        low, medium, high = probabilities(answer.risk_logits, provenance.offsets)
        row |= {"p_low": low, "p_medium": medium, "p_high": high, "score": 100 * (high + medium / 2)}
    else:
        risk = audit.overall_risk_level
        row["score"] = 50.0 * risk.rank
    for category, name in HAZARD_FIELDS.items():
        row[name] = worst(h.severity for h in audit.hazards if h.category is category and h.severity) or NOT_SEEN
    return row | {"risk": risk, "model_risk": risk, "model": provenance.model, "model_note": provenance.scope}


def hazard_rows(frame_id: str, answer: Answer) -> list[Row]:
    return [
        {
            "frame_id": frame_id,
            "category": h.category,
            "name": h.name,
            "observed": h.observation,
            "severity": h.severity,
        }
        for h in (answer.audit.hazards if answer.audit else [])
    ]


def segment_row(segment: Segment, n_stations: int, frames: list[Row]) -> Row:
    """A segment is as risky as its worst frame, as in iRAP coding, and as old as its oldest."""
    audited = [frame for frame in frames if frame["status"] is Status.AUDITED]
    row = {
        "geom": segment.line,
        "segment_id": segment.segment_id,
        "road": segment.road,
        "route": segment.route,
        "from_m": round(segment.from_m, 3),
        "to_m": round(segment.to_m, 3),
        "status": "not_assessed",
        "n_stations": n_stations,
        "n_frames": len(audited),
        "n_high": sum(frame["risk"] is Risk.HIGH for frame in audited),
    }
    if not audited:
        return row
    unfinished = any(frame["status"] in (Status.PENDING, Status.FAILED) for frame in frames)
    worst_frame = max(audited, key=lambda frame: (frame["risk"].rank, frame["score"]))
    for name in HAZARD_FIELDS.values():
        row[name] = worst(frame[name] for frame in audited if frame[name] != NOT_SEEN) or NOT_SEEN
    return (
        row
        | {name: worst_frame[name] for name in ("risk", "advice", "model", "model_note")}
        | {
            "status": "partial" if unfinished else "assessed",
            "score": fmean(frame["score"] for frame in audited),
            "captured": min((frame["captured"] for frame in audited if frame["captured"]), default=None),
        }
    )


def road_lengths(segments: list[Row]) -> Row:
    def metres(risk: Risk | None) -> float:
        return round(sum(row["to_m"] - row["from_m"] for row in segments if row.get("risk") is risk), 3)

    return {f"{level.lower()}_m": metres(level) for level in LEVELS} | {"unknown_m": metres(None)}


def road_row(segments: list[Row], provenance: Provenance) -> Row:
    routes = groupby(segments, key=lambda row: row["route"])
    lines = [
        shapely.remove_repeated_points(shapely.LineString(shapely.get_coordinates([r["geom"] for r in rows])))
        for _, rows in routes
    ]
    return road_lengths(segments) | {
        "geom": shapely.MultiLineString(lines),
        "road": segments[0]["road"],
        "length_m": segments[-1]["to_m"],
        "model": provenance.model,
        "model_note": provenance.scope,
    }
