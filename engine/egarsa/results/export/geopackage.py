"""A GeoPackage with one styled layer."""

from contextlib import closing
from pathlib import Path

from pyproj import CRS

from egarsa.results.export.common import about_text, as_features
from egarsa.results.export.selection import Extract
from egarsa.results.store.geopackage import GeoPackage
from egarsa.results.store.stored_styles import store_styles


def write_geopackage(extract: Extract, path: Path, crs: CRS) -> None:
    as_features(extract, crs).to_file(
        path, driver="GPKG", layer=extract.layer, VERSION="1.3", DESCRIPTION=about_text(extract)
    )
    with closing(GeoPackage(path)) as file, file.transaction():
        store_styles(file, [extract.style])
