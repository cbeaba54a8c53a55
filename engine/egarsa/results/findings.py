"""Deriving ratings from a file's facts, its answers and reviews. What is unknown stays null; it is never Low."""

import json
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from egarsa.audit.schema import Audit, Form, parse_audit
from egarsa.audit.vocabulary import LEVELS, Risk, likeliest, probabilities
from egarsa.domain import MAPILLARY, PANORAMAX, STREET_VIEW, Status
from egarsa.results.fields import HAZARD_FIELDS, NOT_SEEN
from egarsa.results.geopackage import GeoPackage

Row = dict[str, Any]
HAZARDS = tuple(HAZARD_FIELDS.values())
SEVERITIES = (NOT_SEEN, *LEVELS)
SERVICES = {STREET_VIEW: "Street View", MAPILLARY: "Mapillary", PANORAMAX: "Panoramax"}
_UNRATED = ("risk", "score", "advice", "model", "model_note", *HAZARDS)
_UNRATED_FRAME = dict.fromkeys((*_UNRATED, "model_risk", "p_low", "p_medium", "p_high", "scene", "review", "note"))
_UNRATED_SEGMENT = dict.fromkeys((*_UNRATED, "captured", "frame_id", "credit"))
# A hazard's `fid` follows from its frame's, so the table's order is the road's and not the order of arrival.
HAZARD_IDS = 1000


def last_run(file: GeoPackage) -> Row | None:
    """Every answer in a file is by its last run's model."""
    return next(iter(file.rows("SELECT * FROM runs ORDER BY fid DESC LIMIT 1")), None)


def caveat(run: Row | None) -> str | None:
    return f"Model: {run['model']}. {run['scope']}" if run else None


def refresh_frames(file: GeoPackage, frame_ids: Iterable[str]) -> set[str]:
    """Returns the ids of their segments, which are then due."""
    run, segment_ids = last_run(file) or {}, set()
    for frame_id in frame_ids:
        for frame in file.rows("SELECT fid, segment_id FROM frames WHERE frame_id = ?", frame_id):
            row, first = dict(_UNRATED_FRAME), frame["fid"] * HAZARD_IDS
            file.db.execute("DELETE FROM hazards WHERE fid BETWEEN ? AND ?", (first, first + HAZARD_IDS - 1))
            for answer in file.rows("SELECT answer, logits, served_by FROM answers WHERE frame_id = ?", frame_id):
                audit = parse_audit(answer["answer"], Form.FULL)
                row |= _model_findings(audit, json.loads(answer["logits"]), run)
                if answer["served_by"]:
                    note = f"The server answered with this model in place of {run['model']}. Nothing is known of it."
                    row |= {"model": answer["served_by"], "model_note": note}
                for fid, hazard in enumerate(audit.hazards[:HAZARD_IDS], first):
                    told = hazard.model_dump(exclude={"observation"}) | {"observed": hazard.observation}
                    file.insert("hazards", [told | {"fid": fid, "frame_id": frame_id}])
            if reviews := file.rows("SELECT * FROM reviews WHERE frame_id = ? ORDER BY fid", frame_id):
                row |= _verdict(row, reviews)
            file.update("frames", "fid", frame["fid"], row)
            segment_ids.add(frame["segment_id"])
    return segment_ids


def refresh_segments(file: GeoPackage, segment_ids: Iterable[str]) -> None:
    """The stretches are then due. They take longer, so a run and a review show the segments first."""
    roads: set[str] = set()
    file.db.execute("UPDATE egarsa SET ranked = 0")
    for segment_id in segment_ids:
        frames = file.rows("SELECT * FROM frames WHERE segment_id = ? ORDER BY fid", segment_id)
        file.update("segments", "segment_id", segment_id, _segment_findings(frames))
        roads.update(frame["road"] for frame in frames)
    for road in roads:
        sums = file.db.execute("SELECT risk, sum(to_m - from_m) FROM segments WHERE road = ? GROUP BY risk", (road,))
        metres = {risk: round(total, 3) for risk, total in sums}
        lengths = {f"{level.lower()}_m": metres.get(level, 0) for level in LEVELS}
        file.update("roads", "road", road, lengths | {"unknown_m": metres.get(None, 0)})


def worst_hazards(rows: list[Row]) -> Row:
    return {
        name: max(filter(None, (row[name] for row in rows)), key=SEVERITIES.index, default=None) for name in HAZARDS
    }


def oldest(rows: list[Row]) -> str | None:
    return min(filter(None, (row["captured"] for row in rows)), default=None)


def credit(frame: Row) -> str | None:
    terms = ", ".join(filter(None, (SERVICES.get(frame["source"]), frame["licence"])))
    return f"{frame['credit']} ({terms})" if frame["credit"] and terms else frame["credit"] or terms or None


def _model_findings(audit: Audit, logits: list[float] | None, run: Row) -> Row:
    row: Row = {"scene": audit.location_description, "advice": audit.additional_recommendations}
    if logits:
        offsets = tuple(json.loads(run["offsets"]))
        risk = likeliest(logits, offsets)
        low, medium, high = probabilities(logits, offsets)
        row |= {"p_low": low, "p_medium": medium, "p_high": high, "score": 100 * (high + medium / 2)}
    else:
        risk = audit.overall_risk_level
        row["score"] = 50.0 * risk.rank
    seen = [dict.fromkeys(HAZARDS) | {HAZARD_FIELDS[h.category]: h.severity} for h in audit.hazards]
    row |= worst_hazards([dict.fromkeys(HAZARDS, NOT_SEEN), *seen])
    return row | {"risk": risk, "model_risk": risk, "model": run["model"], "model_note": run["scope"]}


def _verdict(model: Row, reviews: list[Row]) -> Row:
    """The last word on each thing. A review of the risk alone leaves the hazards as they were."""
    verdict = {name: review[name] for review in reviews for name in ("risk", *HAZARDS) if review[name]}
    return verdict | {
        "review": "confirmed" if all(model[name] == value for name, value in verdict.items()) else "corrected",
        "score": model["score"] if verdict["risk"] == model["risk"] else 50.0 * Risk(verdict["risk"]).rank,
        "note": next((review["note"] for review in reversed(reviews) if review["note"] is not None), None),
    }


def _segment_findings(frames: list[Row]) -> Row:
    """A segment is as risky as its worst frame, as in iRAP coding, and as old as its oldest."""
    rated = [frame for frame in frames if frame["risk"]]
    waiting = [frame for frame in frames if not frame["risk"] and frame["status"] in (Status.PENDING, Status.FAILED)]
    row = _UNRATED_SEGMENT | {
        "status": "not_assessed",
        "n_frames": len(rated),
        "n_high": sum(frame["risk"] == Risk.HIGH for frame in rated),
        "n_images": len(rated) + sum(bool(frame["image_id"]) for frame in waiting),
        "n_reviewed": sum(bool(frame["review"]) for frame in rated),
    }
    if not rated:
        return row
    worst = max(rated, key=lambda frame: (Risk(frame["risk"]).rank, frame["score"]))
    return (
        row
        | worst_hazards(rated)
        | {name: worst[name] for name in ("risk", "advice", "model", "model_note", "frame_id")}
        | {
            "status": "partial" if waiting else "assessed",
            "score": fmean(frame["score"] for frame in rated),
            "captured": oldest(rated),
            "credit": "; ".join(sorted(set(filter(None, map(credit, rated))))) or None,
        }
    )
