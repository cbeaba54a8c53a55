"""The options that the API's functions take. Each is declared beside the stage that uses it."""

from egarsa.corridor.options import RoadOptions
from egarsa.imagery.options import ImageryOptions
from egarsa.model.options import ModelOptions
from egarsa.results.export.selection import Selection

__all__ = ["ImageryOptions", "ModelOptions", "RoadOptions", "Selection"]
