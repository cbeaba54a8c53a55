"""The report's appendix: the whole network, the method, and the model's limits."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..results import Results, Row
from ..strip import Strip, road_segments
from ..words import LEVELS, PRIORITIES, hazard_names, level_name, tr
from .maps import CHART_HEIGHT, Maps, chart_png
from .pages import FAINT, LEFT, SMALL_PT, WIDTH, Pages, shortened

CHARTED_ROADS = 3


@dataclass
class Appendix:
    results: Results
    run: Row
    # The road of each site, in order of rank.
    roads: list[str]
    totals: Row
    pages: Pages
    maps: Maps

    def add(self) -> None:
        self.pages.new_page()
        self.pages.text(tr("Appendix"), 15, bold=True)
        self._lengths()
        self._hazards()
        self._spots()
        self._charts()
        self._method()

    def _lengths(self) -> None:
        overview = self.results.overview()
        lengths = [(tr(look["label"]), km) for look, km in zip(PRIORITIES.values(), overview["priority_km"])]
        lengths.append((level_name(None), overview["length_km"] - overview["assessed_km"]))
        lengths += [(tr("Worst frame: {0}").format(level_name(n)), overview["risk_km"][n]) for n in reversed(LEVELS)]
        self.pages.heading(tr("Road by priority, and by risk"))
        rows = [[name, f"{km:,.2f}", f"{km / overview['length_km']:.0%}"] for name, km in lengths]
        self.pages.table([("", 62), (tr("km"), 28), (tr("Share of all"), 28)], rows, numbers=(1, 2))

    def _hazards(self) -> None:
        pages = self.pages
        pages.heading(tr("Hazards"), followed_by=70)
        hazards, names = self.totals["hazards"], hazard_names()
        rows = [
            [names[own["field"]], f"{own['segments']:,}", *(f"{own['km'][level]:,.2f}" for level in reversed(LEVELS))]
            for own in sorted(hazards, key=lambda own: (-own["km"]["High"], -own["segments"]))
            if own["segments"]
        ]
        severities = [(tr("{0}, km").format(level_name(level)), 28.0) for level in reversed(LEVELS)]
        pages.table([(tr("Hazard"), 62), (tr("Segments with it"), 28), *severities], rows, numbers=(1, 2, 3, 4))
        absent = ", ".join(names[own["field"]] for own in hazards if not own["segments"])
        unreported = tr("Not reported anywhere: {0}.").format(absent) + " " if absent else ""
        pages.text(unreported + tr("A hazard that is not reported may still be there."), SMALL_PT, colour=FAINT)

    def _spots(self) -> None:
        spots = self.results.rows("spots", ["hazard", "priority"])
        if spots:
            self.pages.heading(tr("Rare severe hazards"), followed_by=30)
            lowest = Counter(spot["hazard"] for spot in spots if spot["priority"] == 4)
            counts = Counter(spot["hazard"] for spot in spots).most_common()
            rows = [[tr(name), f"{count:,}", f"{lowest[name]:,}"] for name, count in counts]
            self.pages.table([(tr("Hazard"), 62), (tr("Spots"), 28), (tr("In priority 4"), 28)], rows, numbers=(1, 2))
            self.pages.text(tr("An export of the spots lists each one."), SMALL_PT, colour=FAINT)

    def _charts(self) -> None:
        pages, roads = self.pages, list(dict.fromkeys(self.roads))[:CHARTED_ROADS]
        if roads:
            pages.heading(tr("Along the roads of the first sites"), followed_by=CHART_HEIGHT + 14)
            key = tr("The top band shows each segment's estimate and its interval, and above them the ranks of sites.")
            pages.text(key, SMALL_PT, colour=FAINT)
        for road in roads:
            pages.need(CHART_HEIGHT + 7)
            pages.text(shortened(road, WIDTH, 10, True), 10, bold=True, after=1)
            pages.picture(chart_png(Strip.whole(road_segments(self.results, road))), LEFT, pages.y, WIDTH, CHART_HEIGHT)
            pages.y += CHART_HEIGHT + 5

    def _method(self) -> None:
        pages, run, totals = self.pages, self.run, self.totals
        pages.heading(tr("Method"), followed_by=60)
        method = tr(
            "At stations along each road, a vision-language model audited a street-level photo for twelve kinds of "
            "hazard, and rated its risk Low, Medium or High. A frame's score, from 0 to 100, is the model's "
            "probability of High plus half that of Medium. Single frames are noisy, so each segment of up to {0:,.0f} "
            "m has an estimate: what the model would score it on average, given all the frames on its route. Scores "
            "rank places. They are not chances of a crash."
        )
        pages.text(method.format(totals["longest_segment_m"]))
        stretches = tr(
            "A site grows from a peak of the estimate until the estimate falls away, for at most {0:g} m. No site "
            "spans road that was not assessed. People reviewed {1:,} of the {2:,} rated frames, and a review counts "
            "for more than the model's answer."
        )
        window_m = self.results.settings()["window_m"]
        pages.text(stretches.format(window_m, totals["reviewed_frames"], totals["rated_frames"]))
        pages.heading(tr("The model, and its limits"))
        pages.text(tr("{model} (revision {revision}, precision {precision}). {scope}").format(**run))
        pages.text(run["quality"])
        pages.text(
            tr(
                "A photo shows one direction at one moment, by day, and the road may have changed since. It does not "
                "show speeds, traffic or crashes, and shows little of drainage and skid resistance. The advice is "
                "the model's, and needs an engineer's judgement. This report gives no star rating, and no estimate "
                "of lives saved."
            )
        )
        pages.heading(tr("Credits"))
        dates = " – ".join(totals["first_and_last_date"])
        taken = tr("Dates: {0}.").format(dates) if dates else tr("Its dates are unknown.")
        pages.text(tr("Imagery: {0}.").format(totals["credits"] or tr("no credit is recorded")) + f" {taken}")
        for layer in self.maps.background:
            pages.text(tr("Map background: {0}.").format(" ".join(layer.metadata().rights()) or layer.name()))
        pages.text(
            tr(
                "Made with EG-ARSA for QGIS {0}, an independent implementation of the method of Chowdhury and "
                "Hossain (arXiv 2608.23563). The hazard categories are those of Bangladesh's Local Government "
                "Engineering Department."
            ).format(run["engine"])
        )
