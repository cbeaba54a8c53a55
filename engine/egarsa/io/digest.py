"""Short content hashes, which give frames, answers and cached features their identity."""

import hashlib
import json
from pathlib import Path

LENGTH = 20


def digest(*values: object) -> str:
    return text_digest(json.dumps(values, sort_keys=True))


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]
