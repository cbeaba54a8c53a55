"""The Python API: it joins the four stages, which do not import each other.

Names are imported when they are first used, so that a review does not wait for GDAL.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from egarsa.corridor.options import RoadOptions
    from egarsa.imagery.options import ImageryOptions
    from egarsa.model.options import ModelOptions
    from egarsa.pipeline.auditing import Summary, audit
    from egarsa.pipeline.planning import Plan, plan
    from egarsa.pipeline.reviewing import rank, review
    from egarsa.results.export.files import export
    from egarsa.results.export.selection import Selection

__all__ = [
    "ImageryOptions",
    "ModelOptions",
    "Plan",
    "RoadOptions",
    "Selection",
    "Summary",
    "audit",
    "export",
    "plan",
    "rank",
    "review",
]

_HOMES = {
    "ImageryOptions": "imagery.options",
    "ModelOptions": "model.options",
    "RoadOptions": "corridor.options",
    "Selection": "results.export.selection",
    "export": "results.export.files",
    **dict.fromkeys(("Summary", "audit"), "pipeline.auditing"),
    **dict.fromkeys(("Plan", "plan"), "pipeline.planning"),
    **dict.fromkeys(("rank", "review"), "pipeline.reviewing"),
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"egarsa.{_HOMES[name]}"), name)
