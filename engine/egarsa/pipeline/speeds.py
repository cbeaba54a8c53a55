"""How fast each model has run on this machine, for a plan's estimate."""

from contextlib import suppress
from pathlib import Path

from egarsa.io.digest import digest
from egarsa.io.paths import cache_folder
from egarsa.model.options import ModelOptions

# Fewer say more about starting up than about speed.
FEWEST_FRAMES = 8


def seconds_a_frame(model: ModelOptions) -> float | None:
    with suppress(OSError, ValueError):
        return float(_file(model).read_text())
    return None


def remember_speed(model: ModelOptions, frames: int, seconds: float) -> None:
    if frames >= FEWEST_FRAMES:
        with suppress(OSError):
            _file(model).parent.mkdir(parents=True, exist_ok=True)
            _file(model).write_text(str(seconds / frames))


def _file(model: ModelOptions) -> Path:
    name = str(Path(model.model).resolve()) if Path(model.model).exists() else model.model
    return cache_folder() / "speeds" / digest(name, model.server or model.device, model.precision, model.image_size)
