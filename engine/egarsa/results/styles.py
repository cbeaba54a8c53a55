"""QGIS styles, stored in the file so that it opens styled without the plugin."""

import textwrap
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405 - XML is only written

from egarsa.audit.vocabulary import LEVELS, VOCABULARY
from egarsa.results.store.schema import ROW_TYPES, TABLES, columns
from egarsa.results.store.stored_styles import Style

# Yellow to dark red falls steadily in lightness, so the order survives colour blindness and grey print.
# Width and size repeat it.
COLOURS = {level: VOCABULARY["levels"][level]["colour"] for level in reversed(LEVELS)}
WIDTHS_MM = {level: VOCABULARY["levels"][level]["width_mm"] for level in reversed(LEVELS)}
GREY = VOCABULARY["not_assessed"]["colour"]
# A plan's coverage, and the stretches. No risk level is blue.
BLUE, PALE_BLUE = "#2166ac", "#92c5de"
OUTLINE = "#333333"
# From afar, only the first ranks, or they would drown among the others.
RANK_LABEL = "if(rank <= 15 OR @map_scale < 25000, rank, NULL)"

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


_GAP_RULES: list[Rule] = [
    ("No imagery", "status = 'no_imagery'", [_marker(GREY, 1.6)]),
    ("Unusable image", "status = 'unusable' AND risk IS NULL", [_marker(GREY, 1.8, "square")]),
    ("Failed", "status = 'failed' AND risk IS NULL", [_marker(GREY, 2.6, "triangle")]),
]
# What a map tip shows: pairs of a label and a field.
TIPS = {
    "segments": [("", "road"), ("", "chainage"), ("Risk: ", "risk"), ("Stretch rank: ", "rank"), ("", "advice")],
    "stretches": [("Rank ", "rank"), ("", "road"), ("", "chainage"), ("", "hazards"), ("", "advice")],
    "frames": [("", "road"), ("", "chainage"), ("Risk: ", "risk"), ("", "reason"), ("", "scene"), ("", "captured")],
}


def _coverage_rules(table: str) -> list[Rule]:
    if table == "segments":
        return [
            ("Imagery at every station", "n_images >= n_stations", [_line(BLUE, 1.8)]),
            ("Imagery at some stations", "n_images > 0 AND n_images < n_stations", [_line(PALE_BLUE, 1.8)]),
            ("No imagery found", "n_images = 0", [_line(GREY, 1.2)]),
            ("A plan: nothing is rated yet", "FALSE", []),
        ]
    return [
        ("Image found", "status = 'pending' AND image_id IS NOT NULL", [_marker(BLUE, 1.8)]),
        *_GAP_RULES,
        ("Not searched", "status = 'pending' AND image_id IS NULL", [_marker(GREY, 2.2, "diamond")]),
    ]


def _rules(table: str, caveat: str | None) -> list[Rule]:
    if table == "roads":
        return [("Road", "", [_line(GREY, 0.3)])]
    if table == "stretches":
        return [("High-risk stretch, with its rank", "", [_line(BLUE, 5), _line("#ffffff", 4)])]
    if caveat is None:
        return _coverage_rules(table)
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
        *_GAP_RULES,
        ("Pending", "status = 'pending' AND risk IS NULL", [_marker(GREY, 2.2, "diamond")]),
    ]


def layer_style(table: str, caveat: str | None, read_only: bool = True) -> Style:
    """With no `caveat` on a model, it shows a plan's coverage."""
    spatial = bool(TABLES[table].geometry_type)
    style = Element(
        "qgis",
        version="3.40.0",
        styleCategories="LayerConfiguration|Symbology|Labeling|Fields|MapTips",
        readOnly=str(int(read_only)),
    )
    if table in TIPS:
        SubElement(style, "mapTip", enabled="1").text = _tip(table)
    if table == "stretches":
        style.set("labelsEnabled", "1")
        style.append(_rank_labels())
    if spatial:
        style.append(_renderer("marker" if table == "frames" else "line", _rules(table, caveat)))
    aliases = SubElement(style, "aliases")
    for name, field in columns(TABLES[table]).items():
        SubElement(aliases, "alias", field=name, name=field.alias)
    return Style(table, spatial, tostring(style, encoding="unicode"))


def results_styles(caveat: str | None) -> list[Style]:
    return [layer_style(kind.table, caveat) for kind in ROW_TYPES]


def _tip(table: str) -> str:
    """Tips are HTML, and road names and a model's words must stay text."""
    escaped = "replace(replace(to_string(\"{}\"), '&', '&amp;'), '<', '&lt;')"
    lines = "".join(f"[% '{label}' || {escaped.format(field)} || '<br>' %]" for label, field in TIPS[table])
    unrated = "[% if(risk IS NULL, 'Not assessed', '') %]" if table == "segments" else ""
    return f'<div style="max-width: 22em">{lines}{unrated}</div>'


def _rank_labels() -> Element:
    labeling = Element("labeling", type="simple")
    settings = SubElement(labeling, "settings")
    text = SubElement(
        settings,
        "text-style",
        fieldName=RANK_LABEL,
        isExpression="1",
        fontSize="11",
        fontWeight="75",
        forcedBold="1",
        textColor=BLUE,
    )
    SubElement(text, "text-buffer", bufferDraw="1", bufferSize="1", bufferColor="#ffffff")
    # Upright at the middle of the line, and moved 6 mm to its left.
    middle = "line_interpolate_point($geometry, length($geometry) / 2)"
    generator = {"geometryGenerator": middle, "geometryGeneratorEnabled": "1", "geometryGeneratorType": "PointGeometry"}
    SubElement(settings, "placement", generator, placement="1", quadOffset="4", offsetUnits="MM")
    offset = SubElement(SubElement(settings, "dd_properties"), "Option", type="Map")
    for name in ("properties", "OffsetXY"):
        offset = SubElement(offset, "Option", type="Map", name=name)
    course = "azimuth(start_point($geometry), end_point($geometry))"
    expression = f"array(-6 * cos({course}), -6 * sin({course}))"
    for name, kind, value in (("active", "bool", "true"), ("type", "int", "3"), ("expression", "QString", expression)):
        SubElement(offset, "Option", name=name, type=kind, value=value)
    return labeling


def _renderer(kind: str, rules: list[Rule]) -> Element:
    renderer = Element("renderer-v2", type="RuleRenderer")
    listed, symbols = SubElement(renderer, "rules", key="root"), SubElement(renderer, "symbols")
    for index, (label, condition, layers) in enumerate(rules):
        rule = SubElement(listed, "rule", key=f"rule{index}", label=label, filter=condition)
        if not layers:
            continue
        rule.set("symbol", str(index))
        symbol = SubElement(symbols, "symbol", name=str(index), type=kind, alpha="1", clip_to_extent="1")
        for level, (layer_class, options) in enumerate(layers):
            # Outlines go under all colours, so that from afar the worst shows on top, and over it only the dashes.
            drawn = str(100 if "partial" in condition else len(rules) - index if level == len(layers) - 1 else 0)
            layer = SubElement(symbol, "layer", {"class": layer_class, "enabled": "1", "pass": drawn})
            values = SubElement(layer, "Option", type="Map")
            for name, value in options.items():
                SubElement(values, "Option", type="QString", name=name, value=str(value))
    return renderer
