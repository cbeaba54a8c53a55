"""The scores of several audits can be compared or added up only if they were made in the same way."""

from collections.abc import Sequence
from itertools import pairwise

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.results.store.file import ResultsFile

# The fields of a run that shape its scores, with their names in a message.
SHAPING = {
    "model": "name",
    "revision": "revision",
    "adapter": "adapter",
    "prompt": "instruction",
    "offsets": "operating point",
    "image_size": "image size",
}
HEAD, KEY = "head", "key"

Scale = dict[str, object]


def scale_of(file: ResultsFile) -> Scale | None:
    """Returns all that shapes an audit's scores, or None for a plan."""
    if not (run := file.last_run()):
        return None
    return {name: getattr(run, field) for field, name in SHAPING.items()} | {
        HEAD: file.settings().head,
        KEY: run.model_key,
    }


def require_one_scale(scales: Sequence[Scale | None], feedback: Feedback | None = None) -> None:
    """With `feedback`, another revision only gets a warning: one model on two servers has two revisions."""
    for one, other in pairwise(filter(None, scales)):
        # A copy of a model in a folder has the same key as the one on the hub, and another revision.
        ignored = (KEY, "revision") if one[KEY] == other[KEY] else (KEY,)
        if not (differing := [name for name in one if name not in ignored and one[name] != other[name]]):
            continue
        if HEAD in differing:
            raise InputError(
                "An audit has learned from its own reviews, so the scores do not compare. "
                "Give it, or a copy of it, `egarsa learn --undo`."
            )
        name = next((name for name in differing if name != "revision"), "revision")
        difference = f"The audits' models differ in their {name} ({one[name]} and {other[name]})"
        if not (feedback and name == "revision"):
            raise InputError(f"{difference}, so their scores do not compare. Audit all the photos with one model.")
        feedback.warning(f"{difference}. Their scores compare only if the weights are the same.")
