"""A frame's rating, from the model's answer and people's reviews."""

import json
from collections import defaultdict
from collections.abc import Collection

from egarsa.audit.schema import Form, parse_audit
from egarsa.audit.vocabulary import (
    CATEGORIES,
    NO_OFFSETS,
    NOT_SEEN,
    SEVERITY_ORDER,
    UNKNOWN_SEVERITIES,
    Risk,
    likeliest,
    probabilities,
)
from egarsa.domain import SET_ASIDE
from egarsa.imagery.registry import SERVICES
from egarsa.results.derived.provenance import described_run
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import AnswerRow, FrameRow, HazardRow, ReviewRow, RunRow


def refresh_frames(file: ResultsFile, frame_ids: Collection[str]) -> list[FrameRow]:
    wanted, run = list(frame_ids), described_run(file)
    answers = {answer.frame_id: answer for answer in file.rows(AnswerRow, frame_id=wanted)}
    reviews = defaultdict(list)
    for review in file.rows(ReviewRow, frame_id=wanted):
        reviews[review.frame_id].append(review)
    frames = file.rows(FrameRow, frame_id=wanted)
    for frame in frames:
        _clear(frame)
        if frame.reason == SET_ASIDE:
            continue
        answer = answers.get(frame.frame_id)
        file.replace_hazards(frame, _apply_answer(frame, answer, run) if answer and run else [])
        if own := reviews.get(frame.frame_id):
            _apply_reviews(frame, own)
    file.save(frames)
    return frames


def credit(frame: FrameRow) -> str | None:
    service = SERVICES[frame.source].title if frame.source in SERVICES else None
    terms = ", ".join(filter(None, (service, frame.licence)))
    return f"{frame.credit} ({terms})" if frame.credit and terms else frame.credit or terms or None


def _clear(frame: FrameRow) -> None:
    frame.risk = frame.model_risk = frame.own_risk = frame.scene = frame.advice = frame.review = frame.note = None
    frame.score = frame.p_low = frame.p_medium = frame.p_high = None
    frame.model = frame.model_note = None
    frame.severities = UNKNOWN_SEVERITIES


def _apply_answer(frame: FrameRow, answer: AnswerRow, run: RunRow) -> list[HazardRow]:
    audit = parse_audit(answer.answer, Form.FULL)
    frame.scene, frame.advice = audit.location_description, audit.additional_recommendations
    logits, offsets = json.loads(answer.logits), tuple(json.loads(run.offsets))
    risk = frame.own_risk = likeliest(logits, offsets) if logits else audit.overall_risk_level
    frame.model, frame.model_note = run.model, run.scope
    if answer.adapted:
        logits, offsets = json.loads(answer.adapted), NO_OFFSETS
    if logits:
        risk = likeliest(logits, offsets)
        frame.p_low, frame.p_medium, frame.p_high = probabilities(logits, offsets)
        frame.score = 100 * (frame.p_high + frame.p_medium / 2)
    else:
        frame.score = 50.0 * risk.rank
    frame.risk = frame.model_risk = risk
    if answer.served_by:
        frame.model = answer.served_by
        frame.model_note = f"The server answered with this model in place of {run.model}. Nothing is known of it."
    mildest_first = sorted(audit.hazards, key=lambda hazard: SEVERITY_ORDER[hazard.severity])
    worst = {hazard.category: hazard.severity for hazard in mildest_first}
    frame.severities = tuple(worst.get(category, NOT_SEEN) for category in CATEGORIES)
    return [
        HazardRow(
            frame_id=frame.frame_id, category=h.category, name=h.name, observed=h.observation, severity=h.severity
        )
        for h in audit.hazards
    ]


def _apply_reviews(frame: FrameRow, reviews: list[ReviewRow]) -> None:
    """The last word on each thing counts. A review of the risk alone leaves the hazards as they were."""
    risk, severities = Risk(reviews[-1].risk), frame.severities
    for review in reviews:
        severities = tuple(new or old for new, old in zip(review.severities, severities, strict=True))
        frame.note = frame.note if review.note is None else review.note
    frame.review = "confirmed" if (risk, severities) == (frame.risk, frame.severities) else "corrected"
    if risk != frame.risk:
        frame.score = 50.0 * risk.rank
    frame.risk, frame.severities = risk, severities
