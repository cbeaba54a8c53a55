"""The options that choose a model and say how it runs."""

from dataclasses import dataclass
from pathlib import Path

from egarsa.audit.answer import NumberType
from egarsa.errors import InputError
from egarsa.model.profile import DEFAULT_MODEL, Precision


@dataclass(frozen=True)
class ModelOptions:
    """Which model audits the frames, and where it runs.

    Attributes:
        model: A built-in name, a folder or a Hugging Face id. With `server`, it is the model's name there.
        device: "cpu", "cuda", or a numbered GPU such as "cuda:1".
        server: The base URL of an OpenAI-compatible server, which ends in /v1.
        profile: The profile of a served model, as a built-in name or a folder.
        prompt: A text file that replaces the instruction for a full audit.
        single_hazard_prompt: A text file that replaces the instruction for experts' close-ups.
        precision: "nf4" or "full". The default is the profile's.
        image_size: The longest side of an image, in pixels. The default is the profile's.
        operating_point: Whether to apply the risk offsets that the profile holds.
        batch_size: The most frames at a time. The default is what the memory or the server takes.
        constrained: Whether answers are held to the audit's schema.
        vision_cache: A folder that keeps the vision tower's outputs.
        dtype: The number type of a local model. The default is the fastest that the device has.
        allow_chance_level: Whether to audit with a model that was measured to be no better than chance.
    """

    model: str = DEFAULT_MODEL
    device: str = "cuda"
    server: str | None = None
    profile: str | None = None
    prompt: Path | None = None
    single_hazard_prompt: Path | None = None
    precision: Precision | None = None
    image_size: int | None = None
    operating_point: bool = False
    batch_size: int | None = None
    constrained: bool = True
    vision_cache: Path | None = None
    dtype: NumberType | None = None
    allow_chance_level: bool = False

    def __post_init__(self) -> None:
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError("The batch size must be at least 1.")
        if self.image_size is not None and not 64 <= self.image_size <= 4096:
            raise InputError("The image size must be between 64 and 4096 pixels.")
        if self.profile and not self.server:
            raise InputError("--profile describes a served model. For a local one, give its folder as --model.")
