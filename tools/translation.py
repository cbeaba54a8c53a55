"""Writes all of the plugin's text to a file for translators: `python -m tools.translation bn`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from egarsa.audit.vocabulary import VOCABULARY
from egarsa.imagery.registry import SERVICES
from egarsa.results.store.schema import ROW_TYPES
from tools.package import ROOT, TOP
from tools.scratch_qgis import BIN


def declared_texts() -> list[str]:
    """The texts that the plugin gets from the engine's declarations, which Qt's scanner cannot see."""
    texts = [*VOCABULARY["levels"], *(kind.title for kind in ROW_TYPES)]
    texts += [VOCABULARY[name]["name"] for name in ("not_seen", "not_assessed")]
    texts += [entry["label"] for group in ("categories", "priorities") for entry in VOCABULARY[group].values()]
    texts += VOCABULARY["notes"].values()
    for service in SERVICES.values():
        texts += [
            service.label or service.title,
            service.terms,
            *service.keys.values(),
            *dict(service.optional_keys).values(),
        ]
    return [text for text in texts if text]


def main(locale: str) -> None:
    output = ROOT / TOP / "i18n" / f"egarsa_{locale}.ts"
    output.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        declared = Path(folder, "declared.py")
        declared.write_text("".join(f"tr({text!r})\n" for text in declared_texts()), "utf-8")
        sources = [declared, *(ROOT / TOP).rglob("*.py")]
        subprocess.run([BIN / "python3", "-m", "PyQt5.pylupdate_main", *sources, "-ts", output], check=True)


if __name__ == "__main__":
    main(sys.argv[1])
