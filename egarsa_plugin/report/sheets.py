"""A sheet for one site: its map, photo, hazards and advice, and room for the road owner's response."""

from __future__ import annotations

from dataclasses import dataclass

from ..results import Results, Row
from ..words import (
    CATEGORIES,
    LEVELS,
    context_text,
    credit,
    estimate_text,
    hazard_names,
    level_name,
    may_be_shown,
    money,
    quantity_text,
    service_title,
    status_text,
    tr,
)
from .maps import Maps
from .pages import FAINT, LEFT, SMALL_PT, WIDTH, Pages, shortened

PICTURE_WIDTH, PICTURE_HEIGHT, RESPONSE_HEIGHT = 85, 68, 42


@dataclass
class Sheets:
    results: Results
    pages: Pages
    maps: Maps

    def add(self, stretch: Row, works: list[Row]) -> None:
        pages, line = self.pages, self.results.geometry("stretches", stretch)
        segments = self.results.rows("segments", road=stretch["road"], site_id=stretch["site_id"])
        frames = self.results.rows("frames", segment_id=[segment["segment_id"] for segment in segments])
        pages.new_page()
        title = tr("Rank {0}: {1}").format(stretch["rank"], stretch["site_name"])
        pages.text(shortened(title, WIDTH, 15, True), 15, bold=True, after=0)
        facts = [
            tr("{site_id} · {chainage} · {length_m:,.0f} m · priority {priority}").format(**stretch),
            tr("estimate {0}").format(estimate_text(stretch)),
            status_text(stretch),
        ]
        pages.text(" · ".join(facts), after=0)
        pages.text(context_text(stretch, self.results.contexts()), after=0)
        seen = tr("Frames rated High: {n_high} of {n_frames}. Reviewed: {n_reviewed}.").format(**stretch)
        start, end = line.asPolyline()[0], line.asPolyline()[-1]
        ends = tr("From {0:.5f}, {1:.5f} to {2:.5f}, {3:.5f} (latitude, longitude).")
        pages.text(f"{seen} {ends.format(start.y(), start.x(), end.y(), end.x())}", SMALL_PT, colour=FAINT)
        layers = ["frames", "segments", "stretches"]
        view = self.maps.draw(line.boundingBox(), layers, LEFT, pages.y, PICTURE_WIDTH, PICTURE_HEIGHT)
        self.maps.label_sites(view, [stretch], highlight=True)
        self._photo(stretch)
        self._hazards(stretch, segments, frames)
        if works:
            pages.heading(tr("Treatments"))
            listed = (
                f"{w['treatment']}: {quantity_text(w['quantity'], w['unit'])}, {money(w['cost'])}." for w in works
            )
            pages.text(" ".join(listed), SMALL_PT, after=1)
            if works[0]["site_cost"] is not None:
                pages.text(tr("In all: {0}.").format(money(works[0]["site_cost"])), bold=True)
        notes = [stretch["site_note"]] if stretch["site_note"] else []
        if notes := notes + [f"{frame['chainage']}: {frame['note']}" for frame in frames if frame["note"]]:
            pages.heading(tr("Reviewers' notes"))
            pages.text("\n".join(notes))
        pages.heading(tr("The model's advice"))
        pages.text(stretch["advice"] or tr("None was given."))
        pages.heading(tr("Road owner's response"), followed_by=RESPONSE_HEIGHT)
        pages.box(
            tr("Accepted, in part or not accepted, and why. Action to be taken."),
            LEFT,
            pages.y,
            WIDTH,
            RESPONSE_HEIGHT - 13,
        )
        for place, words in enumerate((tr("Responsible officer"), tr("Due date"), tr("Signature and date"))):
            pages.box(words, LEFT + place * WIDTH / 3, pages.y + RESPONSE_HEIGHT - 13, WIDTH / 3, 13)

    def _photo(self, stretch: Row) -> None:
        pages, box = self.pages, (LEFT + WIDTH - PICTURE_WIDTH, self.pages.y, PICTURE_WIDTH, PICTURE_HEIGHT)
        frame = self.results.row("frames", frame_id=stretch["frame_id"])
        if not frame:
            pages.y += PICTURE_HEIGHT
            return
        if photo := self.results.row("photos", frame_id=stretch["frame_id"]):
            pages.picture(bytes(photo["jpeg"]), *box)
        else:
            pages.box(
                tr("{0} images may not be stored or printed. The link below opens this one.").format(
                    service_title(frame)
                )
                if not may_be_shown(frame)
                else tr("The results file has no photo of this stretch."),
                *box,
            )
        pages.y += PICTURE_HEIGHT + 1.5
        pages.text(
            tr("Worst frame, at {0}: {1}").format(frame["chainage"], credit(frame))
            + (f"\n{frame['link']}" if frame["link"] else ""),
            7,
            colour=FAINT,
            after=0,
        )

    def _hazards(self, stretch: Row, segments: list[Row], frames: list[Row]) -> None:
        pages, said, names = self.pages, self._observations(stretch, frames), hazard_names()
        pages.heading(tr("What sets it apart"))
        found = sorted((f for f in CATEGORIES if stretch[f] in LEVELS), key=lambda field: -LEVELS.index(stretch[field]))
        distinctive = [field for field in found if field in (stretch["h_fields"] or "").split()]
        rows = [
            [
                names[field],
                level_name(stretch[field]),
                tr("{0} of {1}").format(sum(segment[field] in LEVELS for segment in segments), len(segments)),
                said.get(field, tr("Reported by a reviewer.")),
            ]
            for field in distinctive
        ]
        if rows:
            columns = [(tr("Hazard"), 38.0), (tr("Worst"), 17), (tr("Segments"), 19), (tr("What the model saw"), 100)]
            pages.table(columns, rows)
        others = ", ".join(f"{names[f]} ({level_name(stretch[f])})" for f in found if f not in distinctive)
        if others:
            pages.text(
                (tr("Also seen: {0}.") if rows else tr("It has only common hazards: {0}.")).format(others), SMALL_PT
            )
        elif not rows:
            pages.text(tr("No hazard was reported."))

    def _observations(self, stretch: Row, frames: list[Row]) -> dict[str, str]:
        """For each hazard, the model's words from a frame in which it is at its worst."""
        said: dict[str, str] = {}
        by_id = {frame["frame_id"]: frame for frame in frames}
        for hazard in self.results.rows("hazards", frame_id=list(by_id)):
            field = next(field for field, category in CATEGORIES.items() if category == hazard["category"])
            if hazard["severity"] == by_id[hazard["frame_id"]][field] == stretch[field]:
                said.setdefault(field, hazard["observed"] or hazard["name"])
        return said
