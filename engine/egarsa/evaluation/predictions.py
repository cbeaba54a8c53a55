"""A predictions file: what one model said about each record."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from egarsa.audit.answer import Fingerprint, Provenance
from egarsa.audit.vocabulary import Category, PerLevel, Risk
from egarsa.io.jsonl import Row, read_rows


def _or_none(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """What a model got wrong counts against the model; it is no fault in the file."""
    try:
        return validate(value)
    except ValidationError:
        return None


Lenient = WrapValidator(_or_none)


class PredictedHazard(BaseModel):
    name: Annotated[str | None, Lenient] = Field(None, validation_alias=AliasChoices("name", "hazard_name"))
    category: Annotated[Category | None, Lenient] = Field(
        None, validation_alias=AliasChoices("category", "hazard_category")
    )
    severity: Annotated[Risk | None, Lenient] = None
    observation: Annotated[str | None, Lenient] = None

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, hazard: Any) -> Any:
        return {str(key).lower(): value for key, value in hazard.items()} if isinstance(hazard, dict) else hazard


class Prediction(Row):
    overall_risk_level: Annotated[Risk | None, Lenient] = None
    hazards: Annotated[list[Annotated[PredictedHazard | None, Lenient]] | None, Lenient] = None
    risk_logits: Annotated[PerLevel | None, Lenient] = None
    text: str | None = None
    # A blind review shows these where there is no `text`.
    location_description: Annotated[str | None, Lenient] = None
    additional_recommendations: Annotated[str | None, Lenient] = None
    fault: str | None = None
    tokens: int = 0
    overruled: int = 0
    # A hash of the image and the form that were given.
    question: str | None = None
    constrained: bool | None = None
    provenance: Provenance | None = None
    # The model that a server says it used, where that is not the one that was asked for.
    served_by: str | None = None
    # One row of a served model's file has it, since it is long.
    fingerprint: Fingerprint | None = None

    @property
    def categories(self) -> set[Category]:
        return {hazard.category for hazard in self.hazards or [] if hazard and hazard.category}


def read_predictions(path: Path) -> dict[str, Prediction]:
    return {prediction.record_id: prediction for prediction in read_rows(path, Prediction).values()}
