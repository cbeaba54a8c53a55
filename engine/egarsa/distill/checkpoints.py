"""An unfinished run's checkpoints, and whether a recipe may continue from them."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from egarsa.dataset.records import Record
from egarsa.distill.recipe import Recipe
from egarsa.errors import InputError
from egarsa.io.digest import digest, file_digest
from egarsa.io.staging import write_text
from egarsa.model.profile import Profile, adapter_digest

# Among the checkpoints: what they were learnt from, and on which base weights.
ORIGIN_FILE, WEIGHTS_FILE = "origin.txt", "base.txt"
# Settings that do not change what is learnt, so a run may continue with others.
INCIDENTAL: dict[str, Any] = dict.fromkeys(("records", "output", "device", "vision_cache"), True) | {
    "model": {"continue_from"},
    "training": {"micro_batch", "gradient_checkpointing", "validation_batch", "save_every"},
}


class Checkpoints:
    def __init__(
        self, recipe: Recipe, profile: Profile, earlier: Path | None, records: list[Record], overwrite: bool
    ) -> None:
        """`earlier` is the adapter that the recipe continues. An output that holds something else needs `overwrite`."""
        self.output, self.folder, self.overwrite = recipe.output, recipe.output / "checkpoints", overwrite
        settings = recipe.model_dump(mode="json", exclude=INCIDENTAL)
        adapters = [adapter_digest(earlier)] if earlier else []
        model = profile.model_dump(mode="json", include={"precision", "image_size", "instructions"})
        tables = settings | {"model": model | {"continue_from": adapters}}
        self.origin = {f"{table}.{key}": value for table, own in tables.items() for key, value in own.items()}
        self.origin["records"] = file_digest(recipe.records)
        self.origin["images"] = digest([file_digest(own.image_path) for own in records if own.image_path])
        self.latest: Path | None = None
        if (self.folder / ORIGIN_FILE).exists():
            stored = (self.folder / ORIGIN_FILE).read_text("utf-8")
            # Release 0.2.0 stored one digest, which does not tell whether the images have changed.
            is_ours = not overwrite and stored == digest(settings, self.origin["records"], *adapters)
            began = self.origin if is_ours else json.loads(stored) if stored.startswith("{") else {}
            if changed := [name for name, value in self.origin.items() if began.get(name) != value]:
                self._start_afresh(", ".join(changed) if began else "settings")
            else:
                self.latest = self._latest_whole()
        elif any(self.folder.glob("*")):
            raise InputError(f"{self.folder} is not of this program, and would be deleted. Choose another output.")
        elif not overwrite and any(self.output.glob("*")):
            raise InputError(
                f"{self.output} holds a finished model or other files. Choose another output, or give --overwrite."
            )

    def check_base(self, weights: str) -> None:
        began_on = self.folder / WEIGHTS_FILE
        if self.latest and began_on.exists() and began_on.read_text() != weights:
            self._start_afresh("base weights")

    def begin(self, weights: str) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        write_text(self.folder / ORIGIN_FILE, json.dumps(self.origin))
        write_text(self.folder / WEIGHTS_FILE, weights)

    def _start_afresh(self, changed: str) -> None:
        if not self.overwrite:
            raise InputError(
                f"The unfinished run in {self.output} began with other {changed}. To continue it, put that back. "
                "To drop it and start afresh, give --overwrite."
            )
        self.latest = None

    def _latest_whole(self) -> Path | None:
        """The state is written last, so a checkpoint that was cut short has none, or a part of one."""
        whole = {}
        for state in self.folder.glob("checkpoint-*/trainer_state.json"):
            with suppress(ValueError):
                whole[json.loads(state.read_bytes())["global_step"]] = state.parent
        return whole[max(whole)] if whole else None
