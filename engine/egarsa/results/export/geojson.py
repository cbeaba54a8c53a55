"""GeoJSON."""

from pathlib import Path

from pyproj import CRS

from egarsa.results.export.common import about_text, as_features
from egarsa.results.export.selection import Extract


def write_geojson(extract: Extract, path: Path, crs: CRS) -> None:
    as_features(extract, crs).to_file(path, driver="GeoJSON", layer=extract.layer, DESCRIPTION=about_text(extract))
