"""The audit that a model writes: its two forms, their JSON schemas, and reading one back."""

import json
import re
from enum import StrEnum
from functools import cached_property
from importlib.resources import files
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from egarsa.audit.vocabulary import Category, Risk
from egarsa.errors import explain

LAND_USES = ("agricultural", "residential", "commercial", "mixed", "institutional")
MAX_HAZARDS = 12
MAX_NEW_TOKENS = 1024
# In an answer's text, what stands directly before the risk level.
BEFORE_RISK = re.compile(r'"overall_risk_level"\s*:\s*"')


class Form(StrEnum):
    FULL = "full"
    SINGLE_HAZARD = "single_hazard"

    @cached_property
    def instruction(self) -> str:
        """This project's wording of the student's instruction."""
        return (files("egarsa.audit") / "instructions" / f"{self}.txt").read_text("utf-8").strip()


class Hazard(BaseModel):
    """The paper spells two of these keys one way in answers and another in records; both are read."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(validation_alias=AliasChoices("name", "hazard_name"))
    category: Category = Field(validation_alias=AliasChoices("category", "hazard_category"))
    observation: str | None = None
    severity: Risk | None = None


class Audit(BaseModel):
    location_description: str | None = None
    road_type: str | None = None
    land_use: str | None = None
    hazards: list[Hazard]
    critical_safety_issues: list[str] | None = None
    overall_risk_level: Risk
    additional_recommendations: str | None = None

    @field_validator("hazards")
    @classmethod
    def _drop_repeats(cls, hazards: list[Hazard]) -> list[Hazard]:
        return list(dict.fromkeys(hazards))

    @field_validator("additional_recommendations", mode="before")
    @classmethod
    def _join_list(cls, advice: object) -> object:
        # A model that is not held to the schema often takes the plural at its word.
        return " ".join(map(str, advice)) if isinstance(advice, list) else advice


def answer_fields(text: str) -> dict[str, Any]:
    """The JSON object in a model's answer, past any thinking or code fence. Raises ValueError with the fault."""
    text = re.sub(r"^\s*<(thought|think)>.*?(</\1>|\Z)", "", text, flags=re.DOTALL)
    if "{" not in text:
        raise ValueError("The answer holds no JSON audit.")
    try:
        fields = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        # An escape can stand for half of a character, which no file can hold.
        return json.loads(json.dumps(fields, ensure_ascii=False).encode(errors="replace"))
    except json.JSONDecodeError as error:
        raise ValueError("The answer is cut off, or is not valid JSON.") from error


def parse_audit(text: str, form: Form) -> Audit:
    """Raises ValueError with the fault. A hazard that does not fit is never dropped in silence."""
    try:
        audit = Audit.model_validate(answer_fields(text))
    except ValidationError as error:
        raise ValueError(f"The answer does not fit the audit schema ({explain(error):.300}).") from error
    if form is Form.FULL and any(hazard.severity is None for hazard in audit.hazards):
        raise ValueError("The answer lists a hazard without its severity.")
    return audit


def json_schema(form: Form, bounded_text: bool = True) -> dict[str, Any]:
    """The schema that decoding is held to. Every list is bounded, and so is every string if `bounded_text` is set.

    Servers get unbounded text, because xgrammar forbids every escape in a string that has a `maxLength`.
    """

    def text(most: int) -> dict[str, Any]:
        return {"type": "string", "maxLength": most} if bounded_text else {"type": "string"}

    level = {"type": "string", "enum": [str(risk) for risk in Risk]}
    hazard = {
        "hazard_name": text(100),
        "hazard_category": {"type": "string", "enum": [str(category) for category in Category]},
    }
    closing = {"overall_risk_level": level, "additional_recommendations": text(800)}
    if form is Form.SINGLE_HAZARD:
        schema = _object({"hazards": _list(_object(hazard), 1) | {"minItems": 1}} | closing)
        schema["required"].remove("additional_recommendations")
        return schema
    hazard |= {"observation": text(400), "severity": level}
    scene = {
        "location_description": text(500),
        "road_type": text(80),
        "land_use": {"type": "string", "enum": list(LAND_USES)},
        "hazards": _list(_object(hazard), MAX_HAZARDS),
        "critical_safety_issues": _list(text(200), MAX_HAZARDS),
    }
    return _object(scene | closing)


def _list(item: dict[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": item, "maxItems": most}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
