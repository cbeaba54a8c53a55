"""Text, tables and pictures that flow down the A4 pages of a print layout. Lengths are millimetres."""

from __future__ import annotations

import base64

from qgis.core import (
    Qgis,
    QgsLayoutFrame,
    QgsLayoutItem,
    QgsLayoutItemLabel,
    QgsLayoutItemManualTable,
    QgsLayoutItemPage,
    QgsLayoutItemPicture,
    QgsLayoutMeasurement,
    QgsLayoutPoint,
    QgsLayoutSize,
    QgsPrintLayout,
    QgsProject,
    QgsTableCell,
    QgsTextFormat,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor, QFont, QFontMetricsF, QTextLayout, QTextOption

LEFT, WIDTH, TOP, BOTTOM = 18.0, 174.0, 16.0, 278.0
BODY_PT, SMALL_PT = 9.5, 8.0
MM_A_POINT = 25.4 / 72
# Lines are this many times their font's size apart, whatever the script.
LEADING = 1.4
# Text is measured at this size in pixels, where rounding does not matter.
MEASURED_PX = 100
CELL_MARGIN = 1.2
LINES_IN_A_CELL = 4
INK, FAINT, RULE = "#1a1a1a", "#555555", "#c8c8c8"


def font(bold: bool = False) -> QFont:
    made = QFont("Arial")
    made.setStyleHint(QFont.StyleHint.SansSerif)
    made.setBold(bold)
    return made


def text_format(points: float, bold: bool = False, colour: str = INK) -> QgsTextFormat:
    style = QgsTextFormat()
    style.setFont(font(bold))
    style.setForcedBold(bold)
    style.setSize(points)
    style.setColor(QColor(colour))
    style.setLineHeightUnit(Qgis.RenderUnit.Points)
    style.setLineHeight(points * LEADING)
    return style


def wrap(text: str, width: float, points: float, bold: bool = False) -> list[str]:
    """Lines that fit, each with its trailing space or line break, so that they join into the text again."""
    measured = font(bold)
    measured.setPixelSize(MEASURED_PX)
    option = QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    lines = []
    for paragraph in text.splitlines():
        layout = QTextLayout(paragraph, measured)
        layout.setTextOption(option)
        layout.beginLayout()
        # Qt counts in UTF-16.
        units = paragraph.encode("utf-16-le")
        while (line := layout.createLine()).isValid():
            line.setLineWidth(0.97 * width / (points * MM_A_POINT) * MEASURED_PX)
            own = units[2 * line.textStart() : 2 * (line.textStart() + line.textLength())].decode("utf-16-le")
            lines.append(own if own.endswith(" ") else own + "\n")
        layout.endLayout()
        lines[-1] = lines[-1].rstrip() + "\n"
    return lines


def shortened(text: str, width: float, points: float, bold: bool = False) -> str:
    measured = font(bold)
    measured.setPixelSize(MEASURED_PX)
    room = 0.95 * width / (points * MM_A_POINT) * MEASURED_PX
    return QFontMetricsF(measured).elidedText(" ".join(text.split()), Qt.TextElideMode.ElideRight, room)


def has_glyph(letter: str) -> bool:
    """Qt tries every font of this computer, and draws a box if none has the letter."""
    layout = QTextLayout(letter, font())
    layout.beginLayout()
    layout.createLine()
    layout.endLayout()
    return all(0 not in run.glyphIndexes() for run in layout.glyphRuns())


def literal(text: str) -> str:
    """A label would run [% … %] as an expression, and replace $CURRENT_DATE."""
    return text.replace("[%", "[% '[' %]%").replace("$CURRENT_DATE", "[% '$' %]CURRENT_DATE")


class Pages:
    def __init__(self, project: QgsProject) -> None:
        self.layout = QgsPrintLayout(project)
        self.layout.undoStack().blockCommands(True)
        self.page, self.y = -1, TOP
        self.letters = set[str]()

    def missing_letters(self) -> str:
        return "".join(letter for letter in sorted(self.letters) if letter.isalpha() and not has_glyph(letter))

    def new_page(self) -> None:
        page = QgsLayoutItemPage(self.layout)
        page.setPageSize("A4")
        self.layout.pageCollection().addPage(page)
        self.page, self.y = self.page + 1, TOP

    def need(self, height: float) -> None:
        if self.y + height > BOTTOM:
            self.new_page()

    def put(
        self, item: QgsLayoutItem, x: float, y: float, width: float, height: float, page: int | None = None
    ) -> None:
        if item.scene() is None:
            self.layout.addLayoutItem(item)
        item.attemptResize(QgsLayoutSize(width, height))
        item.attemptMove(QgsLayoutPoint(x, y), page=self.page if page is None else page)

    def label(self, text: str, style: QgsTextFormat, *box: float, page: int | None = None) -> QgsLayoutItemLabel:
        label = QgsLayoutItemLabel(self.layout)
        label.setTextFormat(style)
        label.setText(literal(text))
        self.letters.update(text)
        x, y, width, height = box
        self.put(label, x, y, width, height, page)
        return label

    def text(
        self, text: str, points: float = BODY_PT, bold: bool = False, colour: str = INK, after: float = 2.0
    ) -> None:
        """Of any length: it runs on to the next page."""
        lines, line_height = wrap(text, WIDTH, points, bold), points * LEADING * MM_A_POINT
        while lines:
            self.need(min(2, len(lines)) * line_height)
            count = max(1, int((BOTTOM - self.y) / line_height))
            own, lines = lines[:count], lines[count:]
            self.label(
                "".join(own).rstrip(),
                text_format(points, bold, colour),
                LEFT,
                self.y,
                WIDTH,
                len(own) * line_height + 1,
            )
            self.y += len(own) * line_height
        self.y += after

    def heading(self, text: str, followed_by: float = 15) -> None:
        self.y += 3 * (self.y > TOP)
        self.need(8 + followed_by)
        self.text(text, 12.5, bold=True, after=1)

    def picture(self, content: bytes, *box: float) -> None:
        """It is kept in the layout itself, and needs no file."""
        picture = QgsLayoutItemPicture(self.layout)
        picture.setPicturePath("base64:" + base64.b64encode(content).decode(), Qgis.PictureFormat.Raster)
        picture.setResizeMode(QgsLayoutItemPicture.ResizeMode.Zoom)
        x, y, width, height = box
        self.put(picture, x, y, width, height)

    def box(self, text: str, *box: float) -> None:
        """A framed space, with a few words in its corner."""
        label = self.label(text, text_format(SMALL_PT, colour=FAINT), *box)
        label.setMargin(2)
        framed(label)

    def table(
        self, columns: list[tuple[str, float]], rows: list[list[str]], x: float = LEFT, numbers: tuple[int, ...] = ()
    ) -> None:
        """`columns` are headings with their widths. Those in `numbers` are set to the right."""
        inner = [width - 2 * CELL_MARGIN for _, width in columns]
        cells = [[_cell(text, width) for text, width in zip(row, inner)] for row in rows]
        line_height, padding = SMALL_PT * LEADING * MM_A_POINT, 2 * CELL_MARGIN + 0.15
        heights = [max(cell.count("\n") + 1 for cell in row) * line_height for row in cells]
        while cells:
            self.need(line_height + heights[0] + 2 * padding)
            count, used = 0, line_height + padding
            while count < len(cells) and self.y + used + heights[count] + padding <= BOTTOM:
                count, used = count + 1, used + heights[count] + padding
            table = self._table(
                [[name for name, _ in columns], *cells[:count]], inner, [line_height, *heights[:count]], numbers
            )
            frame = QgsLayoutFrame(self.layout, table)
            table.addFrame(frame)
            self.put(frame, x, self.y, sum(width for _, width in columns), used + 2)
            cells, heights, self.y = cells[count:], heights[count:], self.y + used
        self.y += 3

    def _table(
        self, rows: list[list[str]], widths: list[float], heights: list[float], numbers: tuple[int, ...]
    ) -> QgsLayoutItemManualTable:
        table = QgsLayoutItemManualTable.create(self.layout)
        self.layout.addMultiFrame(table)
        self.letters.update(*(text for row in rows for text in row))
        contents = [[QgsTableCell(text) for text in row] for row in rows]
        for place, row in enumerate(contents):
            for index, cell in enumerate(row):
                cell.setHorizontalAlignment(
                    Qt.AlignmentFlag.AlignRight if index in numbers else Qt.AlignmentFlag.AlignLeft
                )
                cell.setTextFormat(text_format(SMALL_PT, bold=place == 0))
                if place == 0:
                    cell.setBackgroundColor(QColor("#ececec"))
        table.setTableContents(contents)
        table.setColumnWidths(widths)
        table.setRowHeights(heights)
        table.setCellMargin(CELL_MARGIN)
        table.setVerticalGrid(False)
        table.setGridColor(QColor(RULE))
        table.setGridStrokeWidth(0.15)
        return table


def framed(item: QgsLayoutItem) -> None:
    item.setFrameEnabled(True)
    item.setFrameStrokeColor(QColor(FAINT))
    item.setFrameStrokeWidth(QgsLayoutMeasurement(0.2))


def _cell(text: str, width: float) -> str:
    lines = [line.strip() for line in wrap(text, width, SMALL_PT)]
    if len(lines) > LINES_IN_A_CELL:
        lines[LINES_IN_A_CELL - 1 :] = [shortened(" ".join(lines[LINES_IN_A_CELL - 1 :]), width, SMALL_PT)]
    return "\n".join(lines)
