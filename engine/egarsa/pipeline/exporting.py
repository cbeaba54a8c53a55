"""Writing an export by its file's extension, whole or not at all."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from egarsa.errors import InputError, Stopped
from egarsa.geo.crs import WGS84, parse_crs, require_datum_shift
from egarsa.results.export import csv, field_project, geojson, geopackage, gpx, html, kml, shapefile, xlsx
from egarsa.results.export.selection import Extract, Selection, select, surroundings
from egarsa.results.opening import LOGS, is_results_file, reading
from egarsa.results.store.file import ResultsFile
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
        extract = replace(extract, surroundings=surroundings(file, extract))
    inputs = [*inputs, *map(Path, json.loads(file.settings().inputs))]
    target = _crs(crs, extract, suffix)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".egarsa") as folder:
        try:
            WRITERS[suffix](extract, Path(folder, output.stem + suffix), target)
        except (DataSourceError, DataLayerError) as error:
            raise Stopped(f"{output} could not be written: {error}") from error
        parts = {part: output.parent / part.relative_to(folder) for part in Path(folder).rglob("*") if part.is_file()}
        parts[Path(folder, output.stem + suffix)] = output
        for taken in filter(Path.exists, parts.values()):
            if any(path.exists() and taken.samefile(path) for path in inputs) or (
                suffix == ".gpkg" and is_results_file(taken)
            ):
                raise InputError(
                    f"{taken} is an audit or one of its inputs, and is never replaced. Choose another name."
                )
            if not overwrite:
                raise InputError(f"{taken} exists. Choose another name, or give --overwrite.")
        stale = [output.with_suffix(index) for index in INDEXES] if suffix == ".shp" else []
        for path in stale + [Path(f"{output}{log}") for log in LOGS if suffix == ".gpkg"]:
            path.unlink(missing_ok=True)
        for part, path in parts.items():
            path.parent.mkdir(exist_ok=True)
            part.replace(path)


def _crs(given: str | None, extract: Extract, suffix: str) -> CRS:
    crs = parse_crs(given or (WGS84 if suffix in ONLY_WGS84 else extract.crs) or WGS84)
    if suffix in (".kml", *OF_SITES) and not crs.equals(WGS84, ignore_axis_order=True):
        raise InputError(f"{suffix[1:].upper()} is always in WGS 84. Leave out --crs, or choose another format.")
    if suffix == ".geojson" and not crs.to_epsg():
        raise InputError("GeoJSON can name a CRS only by its EPSG code. Give one as --crs, or choose another format.")
    require_datum_shift(crs, "the export")
    return crs
