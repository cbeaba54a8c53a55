"""A shapefile, with files beside it for all that the format cannot hold."""

import zipfile
from dataclasses import replace
from pathlib import Path

from pyproj import CRS

from egarsa.errors import InputError
from egarsa.io.spreadsheets import write_sheet
from egarsa.results.export.common import CUT, about_text, as_features
from egarsa.results.export.selection import Extract

# A shapefile's limits.
NAME_BYTES, TEXT_BYTES, MOST_FIELDS = 10, 254, 255


def write_shapefile(extract: Extract, path: Path, crs: CRS) -> None:
    if len(extract.fields) > MOST_FIELDS:
        raise InputError(f"A shapefile holds {MOST_FIELDS} fields, and these are {len(extract.fields)}. Use .gpkg.")
    names = short_names(list(extract.fields))
    ids = ("frame_id",) if extract.layer in ("frames", "spots") else ("segment_id", "site_id")
    key = next(name for name in (*ids, *extract.fields) if name in extract.fields)
    rows, whole_texts = [], []
    for number, row in enumerate(extract.rows, 1):
        cells = {short: row[name] for name, short in names.items()}
        long = {n: text for n, text in cells.items() if isinstance(text, str) and len(text.encode()) > TEXT_BYTES}
        whole_texts += [(number, row[key], name, text) for name, text in long.items()]
        rows.append(cells | {name: _cut(text) for name, text in long.items()} | {"geom": row["geom"]})
    short = replace(extract, rows=rows, fields={names[name]: field for name, field in extract.fields.items()})
    as_features(short, crs).to_file(path, driver="ESRI Shapefile", encoding="UTF-8")

    path.with_suffix(".qml").write_text(extract.style.qml, "utf-8")
    path.with_name(f"{path.stem}_about.txt").write_text(about_text(extract) + "\n", "utf-8-sig")
    dictionary = [(names[name], name, field.alias, field.type.lower()) for name, field in extract.fields.items()]
    write_sheet(path.with_name(f"{path.stem}_fields.csv"), ["field", "full name", "meaning", "type"], dictionary)
    write_sheet(path.with_name(f"{path.stem}_text.csv"), ["row", key, "field", "whole text"], whole_texts)


def write_zipped_shapefile(extract: Extract, path: Path, crs: CRS) -> None:
    write_shapefile(extract, path.with_name(f"{path.stem.removesuffix('.shp')}.shp"), crs)
    parts = sorted(path.parent.iterdir())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for part in parts:
            archive.write(part, part.name)
            part.unlink()


def short_names(names: list[str]) -> dict[str, str]:
    """Distinct, and in the plain letters that every reader of shapefiles takes. A name that fits is kept."""

    def plain(name: str) -> str:
        letters = "".join(c if c.isascii() and c.isalnum() else "_" for c in name).strip("_")
        return (letters if letters[:1].isalpha() else f"field{letters}")[:NAME_BYTES]

    short: dict[str, str] = {}
    for name in sorted(names, key=lambda name: plain(name) != name):
        candidate, number = plain(name), 1
        while candidate.lower() in map(str.lower, short.values()):
            number += 1
            candidate = f"{plain(name)[: NAME_BYTES - len(str(number)) - 1]}_{number}"
        short[name] = candidate
    return {name: short[name] for name in names}


def _cut(text: str) -> str:
    return text.encode()[: TEXT_BYTES - len(CUT.encode())].decode(errors="ignore") + CUT
