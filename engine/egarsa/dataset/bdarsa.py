"""Downloading BD-ARSA, the paper's data set, as one records file with its published splits."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet
from pydantic import ValidationError

from egarsa.dataset.records import Record
from egarsa.errors import InputError, explain
from egarsa.feedback import Feedback
from egarsa.io.jsonl import refuse_faults, write_rows
from egarsa.model import hub

BD_ARSA = "Thamed-Chowdhury/bd-arsa-road-safety-visual-audit"
CREDIT = "BD-ARSA is by Chowdhury and Hossain (arXiv 2608.23563), under CC BY 4.0."
# The paper does not give these fields' names.
OUR_NAMES = {
    "lat": "latitude",
    "lon": "longitude",
    "lng": "longitude",
    "panoid": "pano_id",
    "panorama_id": "pano_id",
    "location_id": "location",
    "file_name": "image",
}
SPLIT_NAMES = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def download(folder: Path, feedback: Feedback, source: str = BD_ARSA) -> list[Record]:
    """Writes `folder`/records.jsonl and the experts' images. `source` is a hub id, or a copy in a folder."""
    output = folder / "records.jsonl"
    if output.exists():
        raise InputError(f"{output} exists. Choose a new folder.")
    root = hub.fetch(source, "main", feedback, patterns=["*"], ignore=[], repo_type="dataset")
    tables = sorted(root.rglob("*.jsonl")) or sorted(root.rglob("*.parquet"))
    if not tables:
        raise InputError(f"{source} holds no JSON Lines or Parquet files.")
    records: dict[str, Record] = {}
    for table in tables:
        faults = []
        for number, row in enumerate(_rows(table), 1):
            fields = {OUR_NAMES.get(name, name): value for name, value in row.items() if value is not None}
            try:
                fields["split"] = _split(fields.get("split"), table.relative_to(root))
                fields["image"] = _copy_image(fields.get("image"), table, root, folder)
                record = Record.model_validate(fields)
                if records.setdefault(record.record_id, record) != record:
                    raise ValueError(f"record_id {record.record_id} is used by another record")
            except ValueError as error:
                faults.append(f"row {number}: {explain(error) if isinstance(error, ValidationError) else error}")
        refuse_faults(table, faults)
    write_rows(output, records.values())
    return list(records.values())


def _rows(table: Path) -> Iterator[dict[str, Any]]:
    try:
        if table.suffix == ".jsonl":
            yield from (json.loads(line) for line in table.read_text("utf-8-sig").split("\n") if line.strip())
        else:
            for batch in pyarrow.parquet.ParquetFile(table).iter_batches(256):
                yield from batch.to_pylist()
    except ValueError as error:
        raise InputError(f"{table} cannot be read: {error}") from error


def _split(own: str | None, table: Path) -> str:
    for word in [own] if own else re.split(r"[^a-z]+", table.as_posix().lower()):
        if word in SPLIT_NAMES:
            return SPLIT_NAMES[word]
    raise ValueError("neither the record nor its file's name gives a split")


def _copy_image(image: str | dict[str, Any] | None, table: Path, root: Path, folder: Path) -> str | None:
    """The image's new relative path. None for a Street View record, whose image is not published."""
    content = image.get("bytes") if isinstance(image, dict) else None
    name = Path((image.get("path") if isinstance(image, dict) else image) or "")
    if not content:
        if name.is_absolute() or ".." in name.parts:
            return None
        found = next((path for path in (table.parent / name, root / name) if path.is_file()), None)
        if found is None:
            return None
        content = found.read_bytes()
    copy = f"images/{hashlib.sha256(content).hexdigest()[:20]}{name.suffix or '.jpg'}"
    (folder / "images").mkdir(parents=True, exist_ok=True)
    (folder / copy).write_bytes(content)
    return copy
