"""`egarsa adapt` beside the model's own passes within it. Both are in CPU seconds, so other work does not tilt them."""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from egarsa.distill.adapt import adapt
from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.model.factory import open_auditor
from egarsa.model.options import ModelOptions


class Passes:
    """Adds up the time inside the model, and counts the calls of its parts. The tower must run once for each record."""

    def __init__(self) -> None:
        self.seconds, self.depth, self.started = 0.0, 0, 0.0
        self.calls: Counter[str] = Counter()
        register_module_forward_pre_hook(self._enter)
        register_module_forward_hook(self._leave)

    def _enter(self, module: Module, *_: object) -> None:
        if not self.depth:
            self.started = time.process_time()
            self.calls[type(module).__name__] += 1
        self.depth += 1

    def _leave(self, *_: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.seconds += time.process_time() - self.started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--single-hazard-prompt", type=Path)
    given = parser.parse_args()
    options = ModelOptions(given.model, "cpu", image_size=512, single_hazard_prompt=given.single_hazard_prompt)
    # The download and the imports are not counted. Loading the model is.
    open_auditor(options, Feedback())

    passes, started = Passes(), time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        try:
            print(adapt(given.records, Path(folder, "model"), options, Feedback()))
        except Stopped as refusal:
            print(refusal)
    seconds = time.process_time() - started
    figures = {
        "adapt_s": round(seconds),
        "passes_s": round(passes.seconds),
        "ratio": round(seconds / passes.seconds, 2),
    }
    print(json.dumps(figures | {"calls": passes.calls}))


if __name__ == "__main__":
    main()
