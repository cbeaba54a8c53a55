"""Fetching records' Street View images again by panorama id. Nothing else here stores Google's images."""

import io
from dataclasses import dataclass
from pathlib import Path

from egarsa.dataset.records import SPLITS, Record, read_records, write_records
from egarsa.domain import Status
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.imagery.fetching import Gatherer
from egarsa.imagery.online.streetview_client import StreetViewClient
from egarsa.imagery.quality import is_blank
from egarsa.imagery.source import NoFrame
from egarsa.io.digest import digest
from egarsa.io.images import open_upright
from egarsa.io.jsonl import require_json_lines

# A panorama id and a heading.
View = tuple[str, float]


@dataclass(frozen=True)
class Restored:
    restored: int
    vanished: list[Record]
    failed: int


class Restoration:
    """Building one fetches nothing, so that the cost of its `views` can be shown first."""

    def __init__(self, path: Path, splits: list[str]) -> None:
        if unknown := set(splits) - set(SPLITS):
            raise InputError(f"The splits are train, val and test, not {', '.join(sorted(unknown))}.")
        require_json_lines(path)
        self.path = path
        self.vanished_path = path.with_suffix(".vanished.jsonl")
        self.records = read_records(path)
        self.wanted: dict[str, View] = {}
        for record in self.records:
            if record.split in splits and record.pano_id and not record.has_image:
                if record.heading is None:
                    raise InputError(f"Record {record.record_id} has no heading, so its view cannot be restored.")
                self.wanted[record.record_id] = record.pano_id, record.heading
        self.views = [view for view in dict.fromkeys(self.wanted.values()) if not self._file(view).exists()]

    def run(self, feedback: Feedback) -> Restored:
        """Records whose panorama is gone move to `vanished_path`. Another panorama would not match their labels."""
        client, gatherer = StreetViewClient(feedback), Gatherer(feedback)

        def fetch(view: View) -> None:
            if not client.exists(view[0]):
                raise NoFrame(Status.NO_IMAGERY, "The panorama has vanished.")
            content = client.image(*view)
            if is_blank(open_upright(io.BytesIO(content))):
                raise NoFrame(Status.NO_IMAGERY, "Only a placeholder is left of the panorama.")
            self._file(view).parent.mkdir(parents=True, exist_ok=True)
            unfinished = self._file(view).with_suffix(".tmp")
            unfinished.write_bytes(content)
            unfinished.replace(self._file(view))

        faults = gatherer.results(fetch, self.views, "Restoring images")
        outcome = self._update_records({view for view, f in faults if f and f.status is Status.NO_IMAGERY})
        if gatherer.stop:
            raise gatherer.stop
        return outcome

    def _update_records(self, gone: set[View]) -> Restored:
        vanished = {r.record_id: r for r in self.records if self.wanted.get(r.record_id) in gone}
        restored = 0
        for record in self.records:
            if (view := self.wanted.get(record.record_id)) and self._file(view).exists():
                record.image = self._file(view).relative_to(self.path.parent).as_posix()
                restored += 1
        # Written first, so that an interruption loses no record.
        if vanished:
            earlier = read_records(self.vanished_path) if self.vanished_path.exists() else []
            write_records(self.vanished_path, list(({r.record_id: r for r in earlier} | vanished).values()))
        write_records(self.path, [record for record in self.records if record.record_id not in vanished])
        return Restored(restored, list(vanished.values()), len(self.wanted) - restored - len(vanished))

    def _file(self, view: View) -> Path:
        return self.path.parent / "streetview" / f"{digest(*view)}.jpg"
