"""The scores of several audits can be compared or added up only if they were made in the same way."""

from collections.abc import Sequence
from itertools import pairwise

from egarsa.errors import InputError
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
HEAD = "head"

Scale = dict[str, object]


def scale_of(file: ResultsFile) -> Scale | None:
    """Returns all that shapes an audit's scores, or None for a plan."""
    if not (run := file.last_run()):
        return None
    return {name: getattr(run, field) for field, name in SHAPING.items()} | {HEAD: file.settings().head}


def require_one_scale(scales: Sequence[Scale | None]) -> None:
    for one, other in pairwise(filter(None, scales)):
        differing = [name for name in one if one[name] != other[name]]
        if differing == [HEAD]:
            raise InputError(
                "An audit has learned from its own reviews, so the scores do not compare. "
                "Give it, or a copy of it, `egarsa learn --undo`."
            )
        if differing:
            raise InputError(
                f"The audits' models differ in their {differing[0]} ({one['name']} and {other['name']}), so their "
                "scores do not compare. Audit all the photos with one model."
            )
