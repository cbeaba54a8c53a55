"""What the engine declares and the plugin must know. Packaging writes it into `declarations.json`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

_DECLARED = json.loads(Path(__file__).with_name("declarations.json").read_bytes())

FORMAT_VERSION: int = _DECLARED["format_version"]
# Levels, hazard categories, and their colours.
VOCABULARY: dict[str, Any] = _DECLARED["vocabulary"]
# Imagery services by name.
SERVICES: dict[str, dict[str, Any]] = _DECLARED["services"]
# The default of each option, by its flag.
DEFAULTS: dict[str, Any] = _DECLARED["defaults"]
# The scope and measured quality of each built-in model.
PROFILES: dict[str, dict[str, str]] = _DECLARED["profiles"]
