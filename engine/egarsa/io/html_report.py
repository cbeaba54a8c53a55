"""Reports as plain tables and figures, and one page that holds them."""

import base64
import io
from dataclasses import dataclass
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from egarsa.io.staging import write_text

START = '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25em 1.5em .25em 0; border-bottom: 1px solid #ddd }
p { color: #555; max-width: 55em } img { max-width: 100% }
"""


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def write_page(path: Path, title: str, parts: list[Table | Figure]) -> None:
    """One HTML file that needs no other. All text is escaped."""
    body = "\n".join(_table(part) if isinstance(part, Table) else _figure(part) for part in parts)
    head = f"<title>{escape(title)}</title><style>{STYLE}</style>"
    write_text(path, f"{START}{head}\n<h1>{escape(title)}</h1>\n{body}\n</html>\n", replaces=START)


def _table(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = "\n".join([row("th", table.header), *(row("td", cells) for cells in table.rows)])
    return f"<h2>{escape(table.title)}</h2><p>{escape(table.note)}</p><table>{rows}</table>"


def _figure(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return f'<p><img alt="{escape(figure.get_suptitle())}" src="{source}"></p>'
