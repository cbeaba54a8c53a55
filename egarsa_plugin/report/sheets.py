"""A sheet for one stretch: its map, photo, hazards and advice, and room for the road owner's response."""

from __future__ import annotations

from dataclasses import dataclass

from ..results import Results, Row
from ..words import CATEGORIES, LEVELS, credit, hazard_names, level_name, may_be_shown, service_title, tr
from .maps import Maps
from .pages import FAINT, LEFT, SMALL_PT, WIDTH, Pages, shortened

PICTURE_WIDTH, PICTURE_HEIGHT, RESPONSE_HEIGHT = 85, 68, 42


@dataclass
class Sheets:
    results: Results
    segments: list[Row]
    pages: Pages
    maps: Maps

    def add(self, stretch: Row) -> None:
        pages, line = self.pages, self.results.geometry("stretches", stretch)
        pages.new_page()
        pages.text(
            shortened(tr("Rank {0}: {1}").format(stretch["rank"], stretch["road"]), WIDTH, 15, True),
            15,
            bold=True,
            after=0,
        )
        facts = tr(
            "{chainage} · {length_m:,.0f} m · score {score:.1f} · frames rated High: {n_high} of {n_frames} · "
            "reviewed: {n_reviewed}"
        )
        pages.text(
            facts.format(**stretch) + (" · " + tr("thin evidence") if stretch["evidence"] == "thin" else ""), after=0
        )
        start, end = line.asPolyline()[0], line.asPolyline()[-1]
        pages.text(
            tr("From {0:.5f}, {1:.5f} to {2:.5f}, {3:.5f} (latitude, longitude)").format(
                start.y(), start.x(), end.y(), end.x()
            ),
            SMALL_PT,
            colour=FAINT,
        )
        self.maps.draw(
            line.boundingBox(), ["frames", "segments", "stretches"], LEFT, pages.y, PICTURE_WIDTH, PICTURE_HEIGHT
        )
        self._photo(stretch)

        pages.heading(tr("Hazards"))
        own = [segment for segment in self.segments if segment["rank"] == stretch["rank"]]
        said = self._observations(stretch)
        fields = sorted(
            (f for f in CATEGORIES if stretch[f] in LEVELS), key=lambda field: -LEVELS.index(stretch[field])
        )
        rows = [
            [
                hazard_names()[f],
                level_name(stretch[f]),
                tr("{0} of {1}").format(sum(s[f] in LEVELS for s in own), len(own)),
                said.get(f, tr("Reported by a reviewer.")),
            ]
            for f in fields
        ]
        if rows:
            pages.table(
                [(tr("Hazard"), 38), (tr("Worst"), 17), (tr("Segments"), 19), (tr("What the model saw"), 100)], rows
            )
        else:
            pages.text(tr("No hazard was reported."))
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
        frame = self.results.row("frames", frame_id=stretch["frame_id"]) or {}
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

    def _observations(self, stretch: Row) -> dict[str, str]:
        """For each hazard, the model's words from a frame in which it is at its worst."""
        segments = self.results.rows("segments", ["segment_id"], rank=stretch["rank"])
        frames = [
            frame for segment in segments for frame in self.results.rows("frames", segment_id=segment["segment_id"])
        ]
        said: dict[str, str] = {}
        for frame in frames:
            for hazard in self.results.rows("hazards", frame_id=frame["frame_id"]):
                field = next(field for field, category in CATEGORIES.items() if category == hazard["category"])
                if hazard["severity"] == frame[field] == stretch[field]:
                    said.setdefault(field, hazard["observed"] or hazard["name"])
        return said
