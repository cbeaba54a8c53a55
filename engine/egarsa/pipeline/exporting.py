"""Writing an export by its file's extension, whole or not at all."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyogrio.raw
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from egarsa.errors import InputError
from egarsa.geo.crs import WGS84, parse_crs, require_datum_shift
from egarsa.io.staging import staged
from egarsa.pipeline.field_verdicts import require_read_back
from egarsa.results.export import csv, field_project, geojson, geopackage, gpx, html, kml, shapefile, xlsx
from egarsa.results.export.selection import MOST_PHOTOS, Extract, Selection, select, surroundings
from egarsa.results.moved import known_inputs
from egarsa.results.opening import LOGS, is_results_file, reading
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.geopackage import DatabaseError
from egarsa.results.store.schema import TABLES

WRITERS = {
    ".shp": shapefile.write_shapefile,
    ".zip": shapefile.write_zipped_shapefile,
    ".gpkg": geopackage.write_geopackage,
    ".geojson": geojson.write_geojson,
    ".html": html.write_html,
    ".qgs": field_project.write_field_project,
    ".gpx": gpx.write_gpx,
    ".kml": kml.write_kml,
    ".csv": csv.write_csv,
    ".xlsx": xlsx.write_xlsx,
}
# Their standards allow no other CRS, though GeoJSON's readers mostly do.
ONLY_WGS84 = (".kml", ".geojson", ".gpx", ".html", ".qgs")
# These are for people who go to the places, so they hold sites in place of segments.
OF_SITES = (".html", ".gpx", ".qgs")
# Indexes that other programs leave beside a shapefile. A stale one hides features.
INDEXES = (".qix", ".sbn", ".sbx")
PROBE_BYTES = 4_000_000


def export(
    results: str | Path,
    output: str | Path,
    selection: Selection | None = None,
    crs: str | None = None,
    overwrite: bool = False,
) -> Extract:
    """Writes a part of a results file in a format that other programs open. The results are only read.

    Args:
        results: The GeoPackage that an audit wrote.
        output: The file to write. Its extension chooses the format.
        selection: The rows to write. The default is the High segments.
        crs: A CRS such as "EPSG:32646". The default is the road layer's own, and WGS 84 for GeoJSON and KML.
        overwrite: Whether an existing file may be replaced. An audit and its inputs never are.

    Returns:
        The rows that were written.
    """
    selection, output = selection or Selection(), Path(output)
    if output.suffix.lower() in OF_SITES and selection.layer == "segments":
        selection = replace(selection, layer="stretches")
    with reading(Path(results)) as file:
        extract = select(file, selection)
        write_extract(extract, output, file, overwrite, crs)
    return extract


def write_extract(
    extract: Extract,
    output: Path,
    file: ResultsFile,
    overwrite: bool,
    crs: str | None = None,
    inputs: Sequence[Path] = (),
) -> None:
    """`file` is the audit that it comes from. Neither that audit's inputs nor these `inputs` are ever replaced."""
    suffix = output.suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"The format follows the extension, which must be one of {', '.join(WRITERS)}.")
    if suffix in (*OF_SITES, ".kml") and extract.layer not in TABLES:
        raise InputError(f"This table cannot be written as {suffix}. Use .xlsx, .csv, .gpkg, .shp or .geojson.")
    if suffix in (".html", ".qgs"):
        extract = replace(extract, surroundings=surroundings(file, extract, MOST_PHOTOS if suffix == ".html" else None))
    inputs = [*inputs, *known_inputs(file), *([output] if suffix == ".gpkg" and is_results_file(output) else [])]
    target = _crs(crs, extract, suffix)
    stale = [output.with_suffix(index) for index in INDEXES] if suffix == ".shp" else []
    package = field_project.data_file(output) if suffix == ".qgs" else output
    stale += [Path(f"{package}{log}") for log in LOGS if suffix in (".gpkg", ".qgs")]
    if (
        overwrite
        and package.exists()
        and (suffix == ".qgs" or (suffix == ".gpkg" and field_project.is_field_data(package)))
    ):
        require_read_back(package, file)
    with staged(output, overwrite, inputs, stale) as new:
        try:
            WRITERS[suffix](extract, new, target)
            _read_back(new, len(extract.rows))
        except (DataSourceError, DataLayerError, DatabaseError) as error:
            # GDAL does not pass the system's error on. A small write of our own finds it, if the disk is at fault.
            new.with_name("probe").write_bytes(bytes(PROBE_BYTES))
            raise OSError(str(error)) from error


def _read_back(path: Path, rows: int) -> None:
    """GDAL can lose the end of a file on a full disk, and report nothing."""
    parts = [part for part in path.parent.iterdir() if part.is_file()]
    for package in (part for part in parts if part.suffix == ".gpkg"):
        # The spatial index is written last.
        layers = [pyogrio.read_info(package, name) for name, kind in pyogrio.list_layers(package) if kind]
        if not all(layer["capabilities"]["fast_spatial_filter"] for layer in layers):
            raise DataSourceError("its spatial index is missing")
    if path.suffix in (".shp", ".geojson", ".gpkg", ".zip"):
        with warnings.catch_warnings(action="ignore"):
            is_whole = len(pyogrio.raw.read(path)[2]) == rows
        if not (is_whole and all(part.stat().st_size for part in parts)):
            raise DataSourceError("it did not read back whole")


def _crs(given: str | None, extract: Extract, suffix: str) -> CRS:
    crs = parse_crs(given or (WGS84 if suffix in ONLY_WGS84 else extract.crs) or WGS84)
    if suffix in (".kml", *OF_SITES) and not crs.equals(WGS84, ignore_axis_order=True):
        raise InputError(f"{suffix[1:].upper()} is always in WGS 84. Leave out --crs, or choose another format.")
    if suffix == ".geojson" and not crs.to_epsg():
        raise InputError("GeoJSON can name a CRS only by its EPSG code. Give one as --crs, or choose another format.")
    require_datum_shift(crs, "the export")
    return crs
