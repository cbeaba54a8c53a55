"""A recipe: one training run as a TOML file. What it leaves out is as in the paper."""

import re
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from egarsa.audit.schema import Form
from egarsa.errors import InputError, explain
from egarsa.model.profile import Precision

Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
# TOML reads a backslash between double quotes as an escape.
BACKSLASHES = "Write a Windows path with /, or in single quotes."


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ModelTable(_Table):
    name: str
    # One of these: a base, or a student whose adapter is trained on, with its base and settings as defaults.
    base: str | None = None
    continue_from: str | None = None
    # Left out, the student is pinned to the commit that it was trained on.
    revision: str | None = None
    # "nf4" is QLoRA.
    precision: Precision = "full"
    image_size: int = Field(1024, ge=64, le=4096)
    instructions: dict[Form, str] = {}
    scope: str = "Its recipe does not say which roads it was made for."


class LoraTable(_Table):
    rank: PositiveInt = 16
    alpha: PositiveInt = 32
    dropout: Share = 0.05
    layers: list[str] = Field(["q_proj", "k_proj", "v_proj", "o_proj"], min_length=1)


class LossTable(_Table):
    hazard: Weight = 1.0
    risk: Weight = 1.0
    recommendation: Weight = 0.5
    tau: Weight = 1.0


class TrainingTable(_Table):
    epochs: PositiveInt = 2
    learning_rate: PositiveFloat = 1e-4
    adam_beta2: Share = 0.999
    warmup: Share = 0.03
    # Records a step, over all GPUs; and records in one GPU's memory at a time.
    batch: PositiveInt = 16
    micro_batch: PositiveInt = 2
    gradient_checkpointing: bool = True
    # Left out, validation follows each epoch.
    validate_every: PositiveInt | None = None
    validation_batch: PositiveInt = 8
    # Validations without a better checkpoint before training stops.
    patience: PositiveInt = 3
    save_every: PositiveInt = 100
    seed: int = Field(0, ge=0, lt=2**32)


class Recipe(_Table):
    records: Path
    output: Path
    device: str = "cuda"
    vision_cache: Path | None = None
    model: ModelTable
    lora: LoraTable = LoraTable()
    loss: LossTable = LossTable()
    training: TrainingTable = TrainingTable()


def read_recipe(path: Path) -> Recipe:
    """Paths in a recipe, and a model that is a folder, are relative to the recipe's folder."""
    try:
        recipe = Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"The recipe {path} has a fault: {explain(error)}.") from error
    except UnicodeError:
        raise InputError(f"The recipe {path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        hint = f" {BACKSLASHES}" if re.search(r"hex value|\\", str(error)) else ""
        raise InputError(f"The recipe {path} cannot be read: {error}.{hint}") from error
    for given in (recipe.records, recipe.output, recipe.vision_cache, recipe.model.base, recipe.model.continue_from):
        if re.search(r"[\x00-\x1f]", str(given)):
            raise InputError(f"The recipe {path} has a path that reads as {str(given)!r}. {BACKSLASHES}")
    recipe.records = (path.parent / recipe.records).resolve()
    recipe.output = (path.parent / recipe.output).resolve()
    if recipe.vision_cache:
        recipe.vision_cache = (path.parent / recipe.vision_cache).resolve()
    model = recipe.model
    if bool(model.base) == bool(model.continue_from):
        raise InputError(f"The recipe {path} must give one of model.base and model.continue_from.")
    if model.continue_from and recipe.lora.model_fields_set:
        raise InputError(f"The recipe {path} continues an adapter, which has its own shape. Remove its [lora] table.")
    for key in ("base", "continue_from"):
        if name := getattr(model, key):
            if name.startswith(".") or (path.parent / name).is_dir():
                setattr(model, key, str((path.parent / name).resolve()))
            elif Path(name).is_dir():
                # The student's profile must find its base from any working folder.
                setattr(model, key, str(Path(name).resolve()))
    return recipe
