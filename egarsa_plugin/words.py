"""Translation, and the words and colours that the plugin shares with the engine."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtCore import QCoreApplication

from .declarations import SERVICES, VOCABULARY

LEVELS = tuple(VOCABULARY["levels"])
NOT_SEEN = VOCABULARY["not_seen"]["name"]
COLOURS = {level: look["colour"] for level, look in VOCABULARY["levels"].items()}
GREY = VOCABULARY["not_assessed"]["colour"]
# This is for a hazard that was looked for and not seen. It must differ from grey, which is unknown.
CLEAR = VOCABULARY["not_seen"]["colour"]
PRIORITIES = {int(number): look for number, look in VOCABULARY["priorities"].items()}
# Each category's name, by its field.
CATEGORIES = {entry["field"]: name for name, entry in VOCABULARY["categories"].items()}


def tr(text: str) -> str:
    # The context that pylupdate gives a bare tr().
    return QCoreApplication.translate("@default", text)


def level_name(level: str | None) -> str:
    return tr(level or VOCABULARY["not_assessed"]["name"])


def hazard_names() -> dict[str, str]:
    """Returns each category's label, by its field."""
    return {entry["field"]: tr(entry["label"]) for entry in VOCABULARY["categories"].values()}


def priority_note() -> str:
    return tr(VOCABULARY["notes"]["priority"])


def interval_note() -> str:
    return tr(VOCABULARY["notes"]["interval"])


def status_name(status: str) -> str:
    names = {"open": tr("Open"), "confirmed": tr("Confirmed"), "dismissed": tr("Dismissed"), "treated": tr("Treated")}
    return names[status]


def status_text(site: dict[str, Any]) -> str:
    return " ".join(filter(None, (status_name(site["status"]), site["status_on"])))


def estimate_text(row: dict[str, Any]) -> str:
    return "" if row["est"] is None else tr("{est:.0f} ({est_low:.0f} to {est_high:.0f})").format(**row)


def common_hazards(overview: dict[str, Any]) -> str:
    labels = [tr(VOCABULARY["categories"][name]["label"]) for name in overview["common_hazards"]]
    return tr("On most of the road: {0}.").format(", ".join(labels)) if labels else ""


def how_sure(overview: dict[str, Any]) -> str:
    if not overview["sampled"]:
        return tr(
            "Nobody has reviewed a random sample yet, so it is not known how often the model is right here. About 100 "
            "random reviews would tell."
        )
    sentences = [
        tr("Reviewers agreed with the model on {agreed:,} of {sampled:,} frames chosen at random."),
        tr("About {high_km:,.1f} km are truly High (90% interval {high_km_low:,.1f} to {high_km_high:,.1f} km)."),
    ]
    if overview["more_reviews"]:
        sentences.append(tr("{more_reviews:,} more random reviews would halve that interval."))
    return " ".join(sentences).format(**overview)


def against_crashes(check: dict[str, Any] | None) -> str:
    if not check:
        return ""
    if check["too_few"]:
        return tr("{0} crash(es) lie on assessed road. That is too few to check the priorities.").format(
            check["crashes"]
        )
    share = tr("{value:.0%} (90% interval {low:.0%} to {high:.0%})")
    sentences = [tr("{crashes:,} recorded crashes ({field}) lie on assessed road.").format(**check)]
    for own in check["captures"]:
        road = tr("priority 1") if own["priority"] == 1 else tr("priority 1 and 2")
        caught = tr("{0} of them lie on {1}, where chance would give {2:.0%}.")
        sentences.append(caught.format(share.format(**own["crashes"]), road, own["chance"]))
        if own["traffic_alone"]:
            sentences.append(tr("As much of the busiest road has {0}.").format(share.format(**own["traffic_alone"])))
    return " ".join(sentences)


def context_text(site: dict[str, Any], contexts: list[str]) -> str:
    """Returns a site's context, and its tightest curve."""
    facts = [
        f"{name}: {site[name]:g}" if isinstance(site[name], float) else f"{name}: {site[name]}"
        for name in contexts
        if site[name] is not None
    ]
    if site["radius_m"]:
        facts.append(tr("tightest curve: {0:,.0f} m radius").format(site["radius_m"]))
    return " · ".join(facts)


def quantity_text(quantity: float, unit: str) -> str:
    return (tr("{0:,.2f} km") if unit == "km" else tr("{0:,.0f} place(s)")).format(quantity)


def money(amount: float | None) -> str:
    if amount is None:
        return tr("no rate")
    # A small amount may be in lakh or millions.
    return f"{amount:,.0f}" if amount >= 1000 else f"{amount:.4g}"


def chainage(metres: float) -> str:
    return "{}+{:03d}".format(*divmod(round(metres), 1000))


def road_and_chainage(frame: dict[str, Any]) -> str:
    # Without the invisible mark, 0+400 would be shown as 400+0 after a name in Arabic or Urdu.
    return f"{frame['road']}  \N{LEFT-TO-RIGHT MARK}{frame['chainage']}"


def duration(seconds: float) -> str:
    if seconds > 5400:
        return tr("{0:,.1f} hours").format(seconds / 3600)
    return tr("{0:.0f} min").format(seconds / 60) if seconds > 90 else tr("{0:.0f} s").format(seconds)


def service_title(frame: dict[str, Any]) -> str | None:
    return SERVICES[frame["source"]]["title"] if frame["source"] in SERVICES else None


def may_be_shown(frame: dict[str, Any]) -> bool:
    """Some services allow their images to be seen only on their own web page."""
    return frame["source"] not in SERVICES or SERVICES[frame["source"]]["may_be_stored"]


def credit(frame: dict[str, Any]) -> str:
    parts = (frame["credit"], service_title(frame), frame["licence"], frame["captured"] or tr("undated"))
    return " · ".join(filter(None, parts))
