"""The parts of a QGIS style, and their XML."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405 - XML is only written

OUTLINE = "#333333"
LEGEND_CHARACTERS = 40
# At scales smaller than 1:500,000, a line thins with the scale, to a quarter of its width or 0.3 mm. At their full
# width, the worst 5% of a country's roads would cover all the others.
LINE_WIDTH = "clamp(min(@value, max(@value / 4, 0.3)), @value * 500000 / @map_scale, @value)"


@dataclass(frozen=True)
class SymbolLayer:
    kind: str
    options: Mapping[str, object]
    # Across all features, layers with a higher order are drawn later.
    order: int = 0
    # The marker that a marker line places.
    marker: "SymbolLayer | None" = None


@dataclass(frozen=True)
class Rule:
    label: str
    condition: str
    layers: Sequence[SymbolLayer] = ()
    # It is drawn only at scales larger than 1 to this.
    within_scale: int | None = None


@dataclass(frozen=True)
class Badge:
    """A round label with a line to the middle of its feature."""

    condition: str
    points: float
    colour: str
    # The sides of its feature that it tries, in QGIS's codes.
    sides: str
    within_scale: int | None = None


@dataclass(frozen=True)
class LayerStyle:
    aliases: Mapping[str, str]
    # This is "line", "marker" or "fill". A table has no rules.
    symbol_type: str = "line"
    rules: Sequence[Rule] = ()
    # These are pairs of a label and a field.
    tip: Sequence[tuple[str, str]] = ()
    badges: Sequence[Badge] = field(default=())
    read_only: bool = True


def line(colour: str, width: float, order: int = 0, **options: object) -> SymbolLayer:
    own = {"line_color": colour, "line_width": width, "capstyle": "flat", "joinstyle": "round"}
    return SymbolLayer("SimpleLine", own | options, order)


def marker(colour: str, size: float, shape: str = "circle", order: int = 0, **options: object) -> SymbolLayer:
    own = {"name": shape, "color": colour, "size": size, "outline_color": OUTLINE, "outline_width": 0.2}
    return SymbolLayer("SimpleMarker", own | options, order)


def end_ticks(size: float, width: float) -> SymbolLayer:
    tick = marker(OUTLINE, size, "line", outline_width=width)
    return SymbolLayer("MarkerLine", {"placements": "FirstVertex|LastVertex", "rotate": 1}, marker=tick)


def notes(*texts: str) -> list[Rule]:
    """Rules that draw nothing put these words into every legend. A layout would run "[%" as an expression."""
    return [
        Rule(part, "FALSE") for text in texts for part in textwrap.wrap(text.replace("[%", "[ %"), LEGEND_CHARACTERS)
    ]


def to_qml(style: LayerStyle) -> str:
    categories = "LayerConfiguration|Symbology|Labeling|Fields|MapTips"
    root = Element("qgis", version="3.40.0", styleCategories=categories, readOnly=str(int(style.read_only)))
    if style.tip:
        # Tips are HTML, and road names and a model's words must stay text.
        escaped = "replace(replace(to_string(\"{}\"), '&', '&amp;'), '<', '&lt;')"
        lines = "".join(f"[% '{label}' || {escaped.format(name)} || '<br>' %]" for label, name in style.tip)
        SubElement(root, "mapTip", enabled="1").text = f'<div style="max-width: 22em">{lines}</div>'
    if style.badges:
        root.set("labelsEnabled", "1")
        rules = SubElement(SubElement(root, "labeling", type="rule-based"), "rules", key="labels")
        for index, badge in enumerate(style.badges):
            _add_badge(_rule(rules, f"label{index}", badge.condition, badge.within_scale), badge)
    if style.rules:
        renderer = SubElement(root, "renderer-v2", type="RuleRenderer")
        rules, symbols = SubElement(renderer, "rules", key="root"), SubElement(renderer, "symbols")
        for index, rule in enumerate(style.rules):
            element = _rule(rules, f"rule{index}", rule.condition, rule.within_scale)
            element.set("label", rule.label)
            if rule.layers:
                element.set("symbol", str(index))
                _add_symbol(symbols, str(index), style.symbol_type, rule.layers)
        for layer in symbols.findall(".//layer[@class='SimpleLine']"):
            _thin_from_afar(layer)
    aliases = SubElement(root, "aliases")
    for name, alias in style.aliases.items():
        SubElement(aliases, "alias", field=name, name=alias)
    return tostring(root, encoding="unicode")


def _rule(parent: Element, key: str, condition: str, within_scale: int | None) -> Element:
    return SubElement(
        parent, "rule", {"scalemaxdenom": str(within_scale)} if within_scale else {}, key=key, filter=condition
    )


def _add_symbol(parent: Element, name: str, symbol_type: str, layers: Sequence[SymbolLayer]) -> None:
    # Clipping would put a line's end marks at the edge of the map.
    symbol = SubElement(parent, "symbol", name=name, type=symbol_type, alpha="1", clip_to_extent="0")
    for index, layer in enumerate(layers):
        element = SubElement(symbol, "layer", {"class": layer.kind, "enabled": "1", "pass": str(layer.order)})
        _add_options(element, layer.options)
        if layer.marker:
            _add_symbol(element, f"@{name}@{index}", "marker", [layer.marker])


def _thin_from_afar(layer: Element) -> None:
    # QGIS numbers its kinds of property, and 3 is an expression.
    properties = {"outlineWidth": {"type": 3, "active": "true", "expression": LINE_WIDTH}}
    _add_options(SubElement(layer, "data_defined_properties"), {"type": "collection", "properties": properties})


def _add_options(parent: Element, options: Mapping[str, object], **attributes: str) -> None:
    values = SubElement(parent, "Option", attributes, type="Map")
    for name, value in options.items():
        if isinstance(value, dict):
            _add_options(values, value, name=name)
        else:
            SubElement(values, "Option", type="QString", name=name, value=str(value))


def _add_badge(rule: Element, badge: Badge) -> None:
    settings = SubElement(rule, "settings")
    font = {"fontSize": str(badge.points), "fontWeight": "75", "forcedBold": "1", "textColor": "#ffffff"}
    # QGIS keeps the texts apart and not their discs, so spaces make a text as wide as its disc.
    padded = "if(rank < 10, char(160) || rank || char(160), rank)"
    text = SubElement(settings, "text-style", font, fieldName=padded, isExpression="1")
    disc = {"shapeType": "3", "shapeSizeX": "0.5", "shapeSizeY": "0.5", "shapeSizeUnit": "MM", "shapeOpacity": "1"}
    border = {"shapeBorderColor": "#ffffff", "shapeBorderWidth": "0.3", "shapeBorderWidthUnit": "MM"}
    SubElement(text, "background", disc | border, shapeDraw="1", shapeFillColor=badge.colour)
    middle = "line_interpolate_point($geometry, length($geometry) / 2)"
    generator = {"geometryGenerator": middle, "geometryGeneratorEnabled": "1", "geometryGeneratorType": "PointGeometry"}
    # A badge that shows at every scale is never left out, and moves further away where it is crowded.
    overlap = "PreventOverlap" if badge.within_scale else "AllowOverlapIfRequired"
    distances = {"dist": "2.5", "distUnits": "MM", "maximumDistance": "14", "maximumDistanceUnit": "MM"}
    priority = str(min(10, round(badge.points / 1.5)))
    SubElement(
        settings,
        "placement",
        generator | distances,
        placement="6",
        predefinedPositionOrder=badge.sides,
        priority=priority,
        overlapHandling=overlap,
    )
    SubElement(settings, "rendering", obstacle="0", zIndex=str(badge.points))
    holder = Element("symbols")
    _add_symbol(holder, "symbol", "line", [line(OUTLINE, 0.3)])
    callout = {"enabled": 1, "lineSymbol": tostring(holder[0], encoding="unicode"), "labelAnchorPoint": "centroid"}
    _add_options(SubElement(settings, "callout", type="simple"), callout)
