"""What made an audit's ratings, in words."""

import json
from dataclasses import replace

from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import RunRow


def described_run(file: ResultsFile) -> RunRow | None:
    """Returns the last run. If the audit has learned from its reviews, its scope and its quality say so."""
    run, settings = file.last_run(), file.settings()
    # A model's own head is described in its scope already.
    if not (run and settings.head):
        return run
    reviews = len(json.loads(settings.learned_from or "[]"))
    return replace(
        run,
        scope=f"{run.scope} Its risk was fitted to {reviews:,} reviews of this audit.",
        quality=f"Of the model alone, before that fit: {run.quality}",
    )
