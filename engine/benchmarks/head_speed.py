"""`egarsa adapt` beside the model's own passes over the same records, in one run."""

import argparse
import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from egarsa.dataset.records import read_records
from egarsa.distill.adapt import adapt
from egarsa.distill.predict import predict
from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.model.factory import open_auditor
from egarsa.model.options import ModelOptions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--single-hazard-prompt", type=Path)
    given = parser.parse_args()
    options = ModelOptions(given.model, given.device, image_size=512, single_hazard_prompt=given.single_hazard_prompt)
    # Both sides load the model, and neither pays for its download or for the imports.
    open_auditor(options, Feedback())

    started = time.perf_counter()
    count = len(list(predict(read_records(given.records), open_auditor(options, Feedback()), Feedback())))
    passes_s = time.perf_counter() - started
    # A head that is refused has taken as long as one that is kept.
    with tempfile.TemporaryDirectory() as folder, suppress(Stopped):
        adapt(given.records, Path(folder, "model"), options, Feedback())
    adapt_s = time.perf_counter() - started - passes_s
    seconds = {"passes_s": round(passes_s), "adapt_s": round(adapt_s), "ratio": round(adapt_s / passes_s, 2)}
    print(json.dumps({"records": count, **seconds}))


if __name__ == "__main__":
    main()
