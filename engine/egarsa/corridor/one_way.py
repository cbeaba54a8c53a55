"""Which segments are one-way, and in which direction."""

import re

import geopandas
import numpy as np
import pandas as pd
import shapely

from egarsa.corridor.measuring import Indices
from egarsa.corridor.roads import Attributes

# These are OpenStreetMap's values, and those of Geofabrik's and Esri's files. 1 is the way in which a line is drawn.
DIRECTIONS = {
    **dict.fromkeys(("yes", "y", "true", "1", "f", "ft"), 1),
    **dict.fromkeys(("-1", "reverse", "t", "tf"), -1),
}


def one_way_directions(
    segments: np.ndarray, features: Indices, drawn: geopandas.GeoSeries, attributes: dict[int, Attributes]
) -> Indices:
    """Returns 1 or -1 for a segment whose traffic goes with or against its chainage, and 0 for an ordinary one."""
    field = next(
        (name for name in next(iter(attributes.values())) if re.sub("[_ -]", "", name.lower()) == "oneway"), None
    )
    values = {feature: str(row[field]).strip().lower() for feature, row in attributes.items()} if field else {}
    # In a field that holds only T and F, they mean true and false.
    meanings = {"t": 1} if set(values.values()) <= {"t", "f", "none"} else DIRECTIONS
    directions = np.array([meanings.get(values.get(feature, ""), 0) for feature in features.tolist()])
    own = np.flatnonzero(directions)
    lines = np.asarray(drawn.array)[drawn.index.get_indexer(pd.Index(features[own]))]
    behind, ahead = (
        shapely.line_locate_point(lines, shapely.line_interpolate_point(segments[own], share, normalized=True))
        for share in (0.49, 0.51)
    )
    directions[own] *= np.where(ahead >= behind, 1, -1)
    return directions
