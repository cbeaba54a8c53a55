"""One HTML file with the map, the list and the photos. It needs no network, and all text reaches it as data."""

import base64
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from egarsa.audit.vocabulary import VOCABULARY
from egarsa.geo.geodesy import metres_a_degree
from egarsa.results.derived.frames import credit
from egarsa.results.export.common import road_and_chainage
from egarsa.results.export.selection import Extract, Surroundings
from egarsa.results.store.schema import TABLES, columns

SHOWN = (
    "site_id",
    "chainage",
    "length_m",
    "status",
    "status_on",
    "hazard",
    "hazards",
    "risk",
    "radius_m",
    "advice",
    "note",
    "site_note",
)


def write_html(extract: Extract, path: Path, crs: CRS) -> None:
    around = extract.surroundings
    assert around  # nosec B101 - for the type checker
    west, south, _, north = shapely.total_bounds(around.lines)
    scale = metres_a_degree((south + north) / 2) * (1, -1)

    def in_metres(geometries: Any) -> list[list[int]]:
        """Returns each geometry's vertices as metres east and south of the corner, one after another."""
        points, owners = shapely.get_coordinates(shapely.simplify(geometries, 2e-5), return_index=True)
        flat = ((points - (west, north)) * scale).round().astype(int).ravel().tolist()
        ends = (2 * np.bincount(owners).cumsum()).tolist()
        return [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    lines = in_metres([row["geom"] for row in extract.rows])
    content = {
        "about": extract.about,
        "priorities": VOCABULARY["priorities"],
        "unknown": VOCABULARY["not_assessed"],
        "roads": list(zip(around.priorities.values(), in_metres(around.lines), strict=True)),
        "places": [
            _place(extract, around, row) | {"line": line} for row, line in zip(extract.rows, lines, strict=True)
        ],
    }
    # With "<" escaped, no text can end the script element that holds it.
    data = json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    page = (files("egarsa.results.export") / "page.html").read_text("utf-8")
    path.write_text(page.replace("__DATA__", data), "utf-8")


def _place(extract: Extract, around: Surroundings, row: dict[str, Any]) -> dict[str, Any]:
    own = [name for name in extract.fields if name not in columns(TABLES[extract.layer])][:-2]
    facts = [(extract.fields[name].alias, row[name]) for name in (*SHOWN, *own) if row.get(name) is not None]
    if row.get("est") is not None:
        facts.insert(
            0, ("Estimate, with its 90% interval", "{est:.0f} ({est_low:.0f} to {est_high:.0f})".format(**row))
        )
    if row.get("p_top") is not None:
        facts.insert(1, (extract.fields["p_top"].alias, f"{row['p_top']:.0%}"))
    frame, photo = around.frames.get(row["frame_id"]), around.photos.get(row["frame_id"])
    longitude, latitude = row["geom"].coords[0]
    return {
        "rank": row.get("rank"),
        "name": row.get("site_name") or road_and_chainage(row),
        "priority": row["priority"] if "priority" in row else around.priorities[row["segment_id"]],
        "hazards": row.get("hazards") or row.get("hazard"),
        "facts": [(label, _shown(value)) for label, value in facts],
        "position": f"{latitude:.6f},{longitude:.6f}",
        "photo": photo and base64.b64encode(photo).decode(),
        "credit": frame and credit(frame),
        "link": frame and frame.link,
    }


def _shown(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.6g}" if abs(value) < 1e5 else f"{value:,.0f}"
