"""How each layer of a results file looks."""

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, NOT_SEEN, VOCABULARY
from egarsa.results.store.schema import ROW_TYPES, TABLES, Column, RunRow, columns
from egarsa.results.store.stored_styles import Style
from egarsa.results.styles.qml import (
    OUTLINE,
    Badge,
    LayerStyle,
    Rule,
    SymbolLayer,
    end_ticks,
    line,
    marker,
    notes,
    to_qml,
)

# Both ramps fall steadily in lightness, so their order survives colour blindness and grey print. Width repeats it.
LOOKS = {level: VOCABULARY["levels"][level] for level in reversed(LEVELS)}
COLOURS = {level: look["colour"] for level, look in LOOKS.items()}
PRIORITIES = {int(number): look for number, look in VOCABULARY["priorities"].items()}
PRIORITY_COLOURS = {number: look["colour"] for number, look in PRIORITIES.items()}
GREY = VOCABULARY["not_assessed"]["colour"]
# These show a plan's coverage.
BLUE, PALE_BLUE = "#2166ac", "#92c5de"
# Details appear only at scales larger than 1 to these, so that they do not bury the roads of a whole district.
FRAMES_SCALE, SITES_SCALE = 8_000, 25_000
# Each kind of change between two audits, with its label, colour and width.
CHANGES = {
    "better": ("Better", BLUE, 2.0),
    "worse": ("Worse", "#b35806", 2.0),
    "unclear": ("No clear change", "#c7c7c7", 0.8),
    "not_compared": ("Not compared", GREY, 0.3),
}
FIRST_SITES = "rank <= 10 AND priority < 4"

TIPS = {
    "segments": [
        ("", "road"),
        ("", "chainage"),
        ("Priority: ", "priority"),
        ("Risk: ", "risk"),
        ("", "status"),
        ("", "advice"),
    ],
    "stretches": [("Rank ", "rank"), ("", "site_name"), ("Priority: ", "priority"), ("", "hazards"), ("", "advice")],
    "frames": [("", "road"), ("", "chainage"), ("Risk: ", "risk"), ("", "reason"), ("", "scene"), ("", "captured")],
    "drives": [("", "drive"), ("", "image"), ("", "road"), ("", "reason")],
    "spots": [("", "hazard"), ("", "site_name")],
}
BADGES = [
    Badge(f"rank <= 3 AND {FIRST_SITES}", 12, "#000000", "TL,T,L,TR"),
    Badge(f"rank > 3 AND {FIRST_SITES}", 8, "#555555", "BR,B,R,BL,TR"),
    Badge("rank > 10 AND priority < 3", 7, "#777777", "BR,B,TR,T", SITES_SCALE),
]


def results_styles(caveat: str | None) -> list[Style]:
    """With no `caveat` on a model, the styles show a plan's coverage."""
    styles = [layer_style(kind.table, caveat) for kind in ROW_TYPES]
    variants = ("risk", *(category.field for category in CATEGORIES))
    return styles + [layer_style("segments", caveat, variant=field) for field in variants]


def layer_style(table: str, caveat: str | None, read_only: bool = True, variant: str | None = None) -> Style:
    """A `variant` is a field of levels, which colours the segments in place of their priority."""
    kind = TABLES[table]
    # An export is often alone on a map, so all of it must show at every scale.
    rules = _level_rules(variant, caveat) if variant else _rules(table, caveat, alone=not read_only)
    style = LayerStyle(
        aliases={name: column.alias for name, column in columns(kind).items()},
        symbol_type="marker" if kind.geometry_type == "Point" else "line",
        rules=rules,
        tip=TIPS.get(table, ()),
        badges=BADGES if table == "stretches" else (),
        read_only=read_only,
    )
    return Style(table, bool(kind.geometry_type), to_qml(style), variant)


def priority_rules(caveat: str | None) -> list[Rule]:
    rules = []
    for number, look in PRIORITIES.items():
        # From afar, the more urgent colour covers its neighbours, and round ends keep a short piece in sight.
        layers = [line(look["colour"], look["width_mm"], 10 - number, capstyle="round" if number == 1 else "flat")]
        if number == 3:
            layers.insert(0, line("#c98fab", look["width_mm"] + 0.3, 1))
        rules.append(Rule(look["label"], f"priority = {number}", layers))
    return [*rules, _not_assessed("priority"), *notes(VOCABULARY["notes"]["priority"], caveat or "")]


def _rules(table: str, caveat: str | None, alone: bool) -> list[Rule]:
    if table == "roads":
        return [Rule("Road", "", [line(GREY, 0.15)])]
    if table == "segments":
        return _with_partial(priority_rules(caveat)) if caveat else _coverage_rules()
    if table == "stretches":
        ends = [
            Rule("Ends of a site, with its rank", "priority < 4", [end_ticks(5.5, 0.5)], SITES_SCALE),
            # A feature that no rule draws gets no label.
            Rule("The first ten sites", FIRST_SITES, [line(OUTLINE, 0.25)]),
        ]
        return [*priority_rules(caveat), ends[0]] if alone else ends
    if table == "drives":
        return [
            Rule(
                "On no road: see its reason",
                "road IS NULL",
                [marker("#e66101", 2, "cross2", outline_color="#e66101", outline_width=0.4)],
            ),
            Rule("On its road, and not used", "road IS NOT NULL AND NOT used", [marker(PALE_BLUE, 0.9)], SITES_SCALE),
        ]
    if table == "spots":
        symbol = marker("#ffd400", 3.6, "equilateral_triangle", outline_width=0.3)
        return [Rule("Rare severe hazard", "", [symbol], None if alone else FRAMES_SCALE)]
    if table == "frames":
        return _frame_rules(caveat, None if alone else FRAMES_SCALE if caveat else SITES_SCALE)
    return []


def _not_assessed(field: str) -> Rule:
    dashes = line(GREY, 0.7, use_custom_dash=1, customdash="1;0.8")
    return Rule(VOCABULARY["not_assessed"]["name"], f"{field} IS NULL", [dashes])


def _with_partial(rules: list[Rule]) -> list[Rule]:
    """Puts the mark of partly assessed road before the notes."""
    dots = [line("#ffffff", 0.3, 20, line_style="dot")]
    drawn = sum(bool(rule.layers) for rule in rules)
    partial = Rule("Partly assessed: may be worse", "status = 'partial'", [line(OUTLINE, 0.4, 19), *dots], SITES_SCALE)
    return [*rules[:drawn], partial, *rules[drawn:]]


def _level_rules(field: str, caveat: str | None) -> list[Rule]:
    looks = LOOKS if field == "risk" else LOOKS | {NOT_SEEN: VOCABULARY["not_seen"]}
    rules = [
        Rule(
            f"{level} risk" if field == "risk" else level,
            f"{field} = '{level}'",
            # Outlines go under all colours, so that from afar the worst shows on top.
            [line(OUTLINE, look["width_mm"] + 0.4, 1), line(look["colour"], look["width_mm"], 10 - place)],
        )
        for place, (level, look) in enumerate(looks.items())
    ]
    title = notes(*(category.label for category in CATEGORIES if category.field == field))
    return [*title, *_with_partial([*rules, _not_assessed(field), *notes(caveat or "")])]


def _coverage_rules() -> list[Rule]:
    return [
        Rule("Imagery at every station", "n_images >= n_stations", [line(BLUE, 1.8)]),
        Rule("Imagery at some stations", "n_images > 0 AND n_images < n_stations", [line(PALE_BLUE, 1.8)]),
        Rule("No imagery found", "n_images = 0", [line(GREY, 1.2)]),
        *notes("A plan: nothing is rated yet"),
    ]


def _frame_rules(caveat: str | None, scale: int | None) -> list[Rule]:
    if caveat:
        found = [
            (f"{level} risk", f"risk = '{level}'", marker(look["colour"], look["width_mm"]))
            for level, look in LOOKS.items()
        ]
        waiting = ("Pending", "status = 'pending' AND risk IS NULL")
    else:
        found = [("Image found", "status = 'pending' AND image_id IS NOT NULL", marker(BLUE, 1.8))]
        waiting = ("Not searched", "status = 'pending' AND image_id IS NULL")
    gaps = [
        ("No imagery", "status = 'no_imagery'", marker(GREY, 1.6)),
        ("Unusable image", "status = 'unusable' AND risk IS NULL", marker(GREY, 1.8, "square")),
        ("Failed", "status = 'failed' AND risk IS NULL", marker(GREY, 2.6, "triangle")),
        (*waiting, marker(GREY, 2.2, "diamond")),
    ]
    return [Rule(label, condition, [symbol], scale) for label, condition, symbol in found + gaps]


def table_style(
    name: str, fields: dict[str, Column], run: RunRow | None, rules: list[Rule] | None = None, symbol_type: str = "line"
) -> Style:
    """The style of a table that is written apart from its audit. Without `rules`, it is coloured by priority."""
    aliases = {field: column.alias for field, column in fields.items()}
    rules = rules or priority_rules(run.caveat if run else None)
    return Style(name, True, to_qml(LayerStyle(aliases, symbol_type, rules, read_only=False)))


def summary_rules(symbol_type: str, run: RunRow | None) -> list[Rule]:
    """Colours a section or a district by how much of its assessed road has priority 1 or 2."""
    classes = {
        "Over 40%": "> 40",
        "20 to 40%": "> 20 AND urgent_pc <= 40",
        "Up to 20%": "> 0 AND urgent_pc <= 20",
        "None": "= 0",
    }
    looks = [*PRIORITIES.values(), VOCABULARY["not_assessed"]]
    conditions = [
        *((f"{label} has priority 1 or 2", test) for label, test in classes.items()),
        ("Not assessed", "IS NULL"),
    ]
    rules = []
    for (label, test), look in zip(conditions, looks, strict=True):
        area = SymbolLayer("SimpleFill", {"color": look["colour"], "outline_color": OUTLINE, "outline_width": 0.2})
        symbol = area if symbol_type == "fill" else line(look["colour"], max(1, look["width_mm"]))
        rules.append(Rule(label, f"urgent_pc {test}", [symbol]))
    return [*rules, *notes(VOCABULARY["notes"]["priority"], run.caveat if run else "")]


def change_rules(run: RunRow | None) -> list[Rule]:
    treated = Rule("Treated site", "treated IS NOT NULL", [line("#ffd400", 4.0)])
    rules = [
        Rule(label, f"change = '{kind}'", [line(colour, width, 1)]) for kind, (label, colour, width) in CHANGES.items()
    ]
    return [
        *rules,
        treated,
        *notes("Up to 1 in 20 of unchanged road shows a change by chance.", run.caveat if run else ""),
    ]
