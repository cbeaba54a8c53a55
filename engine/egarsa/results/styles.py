"""QGIS styles, stored in the file so that it opens styled without the plugin."""

import textwrap
from xml.etree.ElementTree import Element, SubElement, tostring

from egarsa.audit.vocabulary import Risk
from egarsa.results.fields import GEOMETRY_TYPES, TABLES

# Yellow to dark red falls steadily in lightness, so the order survives colour blindness and grey print.
# Width and size repeat it.
COLOURS = {Risk.HIGH: "#99000d", Risk.MEDIUM: "#f5782a", Risk.LOW: "#ffe680"}
WIDTHS_MM = {Risk.HIGH: 2.6, Risk.MEDIUM: 2.0, Risk.LOW: 1.5}
GREY = "#a0a0a0"
OUTLINE = "#333333"
STYLE_NAME = "EG-ARSA"
# The table as QGIS itself makes it.
STYLE_COLUMNS = dict.fromkeys(
    (
        "f_table_catalog",
        "f_table_schema",
        "f_table_name",
        "f_geometry_column",
        "styleName",
        "styleQML",
        "styleSLD",
    ),
    "TEXT",
) | {
    "useAsDefault": "BOOLEAN",
    "description": "TEXT",
    "owner": "TEXT",
    "ui": "TEXT",
    "update_time": "DATETIME",
}

# A symbol layer's class and options; a rule's label, filter and symbol layers.
Layer = tuple[str, dict[str, object]]
Rule = tuple[str, str, list[Layer]]


def _line(colour: str, width: float, **options: object) -> Layer:
    return "SimpleLine", {
        "line_color": colour,
        "line_width": width,
        "capstyle": "flat",
        "joinstyle": "round",
    } | options


def _marker(colour: str, size: float, shape: str = "circle") -> Layer:
    return "SimpleMarker", {
        "name": shape,
        "color": colour,
        "size": size,
        "outline_color": OUTLINE,
        "outline_width": 0.2,
    }


def _rules(table: str, caveat: str) -> list[Rule]:
    if table == "roads":
        return [("Road", "", [_line(GREY, 0.3)])]
    if table == "segments":
        rated: list[Rule] = [
            (f"{risk} risk", f"risk = '{risk}'", [_line(OUTLINE, width + 0.4), _line(COLOURS[risk], width)])
            for risk, width in WIDTHS_MM.items()
        ]
        dashes = [_line(OUTLINE, 0.9, line_style="solid"), _line("#ffffff", 0.6, line_style="dash")]
        return [
            *rated,
            ("Partly assessed: may be worse", "status = 'partial'", dashes),
            ("Not assessed", "risk IS NULL", [_line(GREY, 1.2)]),
            # Rules that draw nothing put the caveat in every legend. A layout would run "[%" as an expression.
            *((line, "FALSE", []) for line in textwrap.wrap(caveat.replace("[%", "[ %"), 40)),
        ]
    return [
        *((f"{r} risk", f"risk = '{r}'", [_marker(COLOURS[r], width + 0.8)]) for r, width in WIDTHS_MM.items()),
        ("No imagery", "status = 'no_imagery'", [_marker(GREY, 1.6)]),
        ("Unusable image", "status = 'unusable'", [_marker(GREY, 1.8, "square")]),
        ("Failed", "status = 'failed'", [_marker(GREY, 2.6, "triangle")]),
        ("Pending", "status = 'pending'", [_marker(GREY, 2.2, "diamond")]),
    ]


def style_row(table: str, caveat: str) -> dict[str, object]:
    """A row of QGIS's `layer_styles` table."""
    spatial = table in GEOMETRY_TYPES
    style = Element("qgis", version="3.40.0", styleCategories="LayerConfiguration|Symbology|Fields", readOnly="1")
    if spatial:
        style.append(_renderer("marker" if table == "frames" else "line", _rules(table, caveat)))
    aliases = SubElement(style, "aliases")
    for name, field in TABLES[table].items():
        SubElement(aliases, "alias", field=name, name=field.alias)
    return {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": table,
        "f_geometry_column": "geom" if spatial else "",
        "styleName": STYLE_NAME,
        "styleQML": tostring(style, encoding="unicode"),
    }


def _renderer(kind: str, rules: list[Rule]) -> Element:
    renderer = Element("renderer-v2", type="RuleRenderer")
    listed, symbols = SubElement(renderer, "rules", key="root"), SubElement(renderer, "symbols")
    for index, (label, condition, layers) in enumerate(rules):
        rule = SubElement(listed, "rule", key=f"rule{index}", label=label, filter=condition)
        if not layers:
            continue
        rule.set("symbol", str(index))
        symbol = SubElement(symbols, "symbol", name=str(index), type=kind, alpha="1", clip_to_extent="1")
        for layer_class, options in layers:
            layer = SubElement(symbol, "layer", {"class": layer_class, "enabled": "1", "pass": "0"})
            values = SubElement(layer, "Option", type="Map")
            for name, value in options.items():
                SubElement(values, "Option", type="QString", name=name, value=str(value))
    return renderer
