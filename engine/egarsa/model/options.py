"""The options that choose a model and say how it runs."""

from dataclasses import dataclass
from pathlib import Path

from egarsa.audit.answer import NumberType
from egarsa.errors import InputError
from egarsa.model.profile import DEFAULT_MODEL, Precision
from egarsa.options import documented, option


@documented
@dataclass(frozen=True)
class ModelOptions:
    """Which model audits the frames, and where it runs."""

    model: str = option(DEFAULT_MODEL, "A built-in name, a folder or a hub id. With a server, the model's name there.")
    device: str = option("cuda", "cpu, cuda, or a numbered GPU such as cuda:1.")
    server: str | None = option(None, "The base URL of an OpenAI-compatible server, ending in /v1.")
    profile: str | None = option(None, "The profile of a served model: a built-in name or a folder.")
    prompt: Path | None = option(None, "A text file that replaces the model's instruction.")
    single_hazard_prompt: Path | None = option(None, "A text file that replaces the instruction for close-ups.")
    precision: Precision | None = option(None, "nf4, or full for unquantised. The default is the profile's.")
    image_size: int | None = option(None, "The longest side of an image in pixels. The default is the profile's.")
    operating_point: bool = option(False, "Apply the profile's risk offsets.")
    batch_size: int | None = option(None, "The most images at a time. The default is what the memory or server takes.")
    constrained: bool = option(True, "Whether answers are held to the audit's schema.", " /--unconstrained")
    vision_cache: Path | None = option(None, "A folder that keeps the vision tower's outputs.")
    dtype: NumberType | None = option(None, "The number type of a local model. The default is the device's fastest.")
    allow_chance_level: bool = option(False, "Use a model that was measured to be no better than chance.")

    def __post_init__(self) -> None:
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError("The batch size must be at least 1.")
        if self.image_size is not None and not 64 <= self.image_size <= 4096:
            raise InputError("The image size must be between 64 and 4096 pixels.")
        if self.profile and not self.server:
            raise InputError("--profile describes a served model. For a local one, give its folder as --model.")
