"""Building a layer's R-tree in one go, as GDAL does. Row by row, SQLite adds 5 s to a national plan."""

import json
import math
import sqlite3
import struct
from itertools import count

import numpy as np

# A cell of SQLite's R-tree: a row's or a child node's number, then min x, max x, min y, max y.
CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])
# A node starts with the tree's depth, which only the root holds, and its number of cells.
HEADER = struct.Struct(">HH")
ROOT = 1


def rebuild(db: sqlite3.Connection, index: str, bounds: np.ndarray, first_fid: int) -> None:
    """Fills the index for rows numbered from `first_fid`, whose `bounds` are west, south, east and north.

    `index` is a name of ours, and never a user's text.
    """
    (size,) = db.execute(f"SELECT length(data) FROM {index}_node WHERE nodeno = {ROOT}").fetchone()  # nosec B608
    capacity = (size - HEADER.size) // CELL.itemsize
    for part in ("node", "rowid", "parent"):
        db.execute(f"DELETE FROM {index}_{part}")  # nosec B608
    cells = np.zeros(len(bounds), CELL)
    # Rounded outwards, since the index has only single precision.
    outwards = np.array([-np.inf, np.inf, -np.inf, np.inf], np.float32)
    cells["id"], cells["box"] = (
        np.arange(len(bounds)) + first_fid,
        np.nextafter(bounds[:, [0, 2, 1, 3]].astype(np.float32), outwards),
    )
    next_node = ROOT + 1
    for depth in count():
        cells, is_root = _tiled(cells, capacity), len(cells) <= capacity
        starts = np.arange(0, max(1, len(cells)), capacity)
        nodes = np.arange(len(starts)) + (ROOT if is_root else next_node)
        for node, start in zip(nodes.tolist(), starts.tolist(), strict=True):
            own = cells[start : start + capacity]
            content = HEADER.pack(depth * is_root, len(own)) + own.tobytes()
            db.execute(f"INSERT INTO {index}_node VALUES (?, ?)", (node, content.ljust(size, b"\0")))  # nosec B608
        # The ids of one level are consecutive, so a list of their nodes says it all.
        holders = json.dumps(nodes[cells["id"].argsort() // capacity].tolist())
        table, first = f"{index}_parent" if depth else f"{index}_rowid", int(cells["id"].min(initial=2**62))
        db.execute(f"INSERT INTO {table} SELECT key + ?, value FROM json_each(?)", (first, holders))  # nosec B608
        if is_root:
            return
        boxes, cells, next_node = cells["box"], np.zeros(len(nodes), CELL), next_node + len(nodes)
        cells["id"] = nodes
        cells["box"][:, 0::2] = np.minimum.reduceat(boxes[:, 0::2], starts)
        cells["box"][:, 1::2] = np.maximum.reduceat(boxes[:, 1::2], starts)


def _tiled(cells: np.ndarray, capacity: int) -> np.ndarray:
    """Sort-tile-recursive order: into strips from west to east, and each from south to north."""
    strip = capacity * max(1, math.ceil(math.sqrt(len(cells) / capacity)))
    cells = cells[cells["box"][:, 0].argsort()]
    return cells[np.lexsort((cells["box"][:, 2], np.arange(len(cells)) // strip))]
