"""QGIS's own table of styles, by which a GeoPackage opens styled without the plugin."""

from dataclasses import dataclass

from egarsa.results.store.geopackage import GeoPackage

# The name of our default styles. The names of our others begin with it.
STYLE_NAME = "EG-ARSA"
TEXT_COLUMNS = "f_table_catalog f_table_schema f_table_name f_geometry_column styleName styleQML styleSLD"


@dataclass(frozen=True)
class Style:
    table: str
    is_spatial: bool
    qml: str
    # A style with a variant, such as a hazard's field, is an alternative to the default.
    variant: str | None = None


def store_styles(package: GeoPackage, styles: list[Style]) -> None:
    """Replaces our styles. One that the user saved as a layer's default stays the default."""
    if not package.columns("layer_styles"):
        package.add_table("layer_styles", key="id")
        others = {"useAsDefault": "BOOLEAN", "description": "TEXT", "owner": "TEXT", "ui": "TEXT"}
        package.add_columns("layer_styles", dict.fromkeys(TEXT_COLUMNS.split(), "TEXT") | others)
        package.add_columns("layer_styles", {"update_time": "DATETIME"})
    names = {style: f"{STYLE_NAME} {style.variant}" if style.variant else STYLE_NAME for style in styles}
    package.db.executemany("DELETE FROM layer_styles WHERE styleName = ?", [(name,) for name in set(names.values())])
    theirs = {table for (table,) in package.db.execute("SELECT f_table_name FROM layer_styles WHERE useAsDefault")}
    for style, name in names.items():
        row = {"f_table_catalog": "", "f_table_schema": "", "f_table_name": style.table, "styleName": name}
        row |= {"f_geometry_column": "geom" if style.is_spatial else "", "styleQML": style.qml}
        package.insert("layer_styles", [row | {"useAsDefault": not style.variant and style.table not in theirs}])
