"""Building the page, and the key that is kept apart from it."""

import base64
import json
import random
import secrets
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from egarsa.audit.schema import answer_fields
from egarsa.dataset.records import read_records, require_new
from egarsa.errors import InputError
from egarsa.evaluation.predictions import Prediction, read_predictions
from egarsa.feedback import Feedback
from egarsa.io.images import as_jpeg
from egarsa.io.staging import write_text

# As in the paper.
ITEMS = 80
IMAGE_SIZE = 1024
CRITERIA = {
    "issues": ("Issue correctness", "Are the hazards that it names really there?"),
    "actions": ("Action appropriateness", "Would its advice help here?"),
    "grounding": ("LGED grounding", "Does it follow LGED's categories and standards?"),
    "completeness": ("Hazard completeness", "Has it found all that matters?"),
    "overall": ("Overall quality", "Could you use it as an audit?"),
}


class Entry(BaseModel):
    record_id: str
    model: str
    location: str | None = None


class Key(BaseModel):
    format: Literal[1] = 1
    review: str
    models: list[str]
    # By the id that an audit has on the page.
    audits: dict[str, Entry]


def build_page(
    records_path: Path,
    predictions: list[Path],
    page: Path,
    key_path: Path,
    split: str,
    items: int,
    seed: int,
    feedback: Feedback,
) -> Key:
    """`seed` chooses the records. The order of the models never follows from it, or the seed would be a key."""
    for path in (page, key_path):
        require_new(path)
    if page.resolve() == key_path.resolve() or len({path.resolve() for path in predictions}) < max(2, len(predictions)):
        raise InputError("Give the predictions of two or more different models, and a key that is not the page.")
    stems = [path.stem for path in predictions]
    said = {path.stem if stems.count(path.stem) == 1 else str(path): read_predictions(path) for path in predictions}
    records = read_records(records_path, split)
    # A request that failed shows nothing of the model, and its empty audit would be scored as the model's.
    answered = {model: {p.record_id for p in own.values() if p.text or not p.fault} for model, own in said.items()}
    for model, own in answered.items():
        if missing := sum(record.record_id not in own for record in records):
            feedback.warning(f"{model} has no answer for {missing} of the {len(records)} records. They are left out.")
    shared = [record for record in records if all(record.record_id in own for own in answered.values())]
    if not shared:
        raise InputError(f"No {split} record has a prediction from every model.")
    key = Key(review=secrets.token_hex(8), models=list(said), audits={})
    photos, audits = [], []
    for record in random.Random(seed).sample(shared, min(items, len(shared))):  # nosec B311 - not for security
        photos.append(base64.b64encode(as_jpeg(record.open_image(IMAGE_SIZE), IMAGE_SIZE, 85)).decode())
        for model in secrets.SystemRandom().sample(key.models, len(key.models)):
            name = secrets.token_hex(6)
            key.audits[name] = Entry(record_id=record.record_id, model=model, location=record.location)
            audits.append({"id": name, "photo": len(photos) - 1, **_anonymous(said[model][record.record_id])})
    # With no "<", nothing in a model's words can end the script that holds them.
    data = json.dumps({"review": key.review, "criteria": CRITERIA, "photos": photos, "audits": audits}).replace(
        "<", "\\u003c"
    )
    write_text(key_path, key.model_dump_json(indent=1))
    write_text(page, (files("egarsa.evaluation.blind") / "page.html").read_text("utf-8").replace("__DATA__", data))
    return key


def _anonymous(prediction: Prediction) -> dict[str, Any]:
    """The same fields in the same layout for every model: whitespace, key order or a code fence would tell."""

    def text(value: object) -> str:
        return " ".join((" ".join(map(str, value)) if isinstance(value, list) else str(value or "")).split())

    try:
        said = answer_fields(prediction.text or "")
    except ValueError:
        # Predictions from elsewhere may have the audit's fields, and no text.
        said = prediction.model_dump()
    listed = said["hazards"] if isinstance(said.get("hazards"), list) else []
    observations = [hazard.get("observation") if isinstance(hazard, dict) else None for hazard in listed]
    hazards = [
        [
            text(hazard.name),
            hazard.category.label if hazard.category else "",
            text(hazard.severity),
            text([*observations, None][min(place, len(observations))]),
        ]
        for place, hazard in enumerate(prediction.hazards or [])
        if hazard
    ]
    words = {"scene": text(said.get("location_description")), "advice": text(said.get("additional_recommendations"))}
    return {"risk": text(prediction.overall_risk_level), "hazards": hazards, **words}
