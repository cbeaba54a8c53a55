"""Small widgets that the pages share. None sets a text colour of its own, so that dark themes stay legible."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, TypeVar

from qgis.core import QgsApplication, QgsSettings
from qgis.gui import QgsCollapsibleGroupBox, QgsDoubleSpinBox, QgsFileWidget
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QWheelEvent
from qgis.PyQt.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QInputDialog,
    QLabel,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from ..environment import store_password
from ..words import tr

AnyComboBox = TypeVar("AnyComboBox", bound=QComboBox)

# Users' settings hold the ids of their keys under these names.
STORED_AS = {
    "MAPILLARY_TOKEN": "mapillary",  # nosec B105 - a setting's name
    "STREETVIEW_KEY": "streetview",
    "STREETVIEW_SECRET": "signing",  # nosec B105 - a setting's name  # pragma: allowlist secret
    "SERVER_KEY": "server",
}


class Text(QLabel):
    """Never rich text: it shows road names and a model's words. It takes no room while it is empty."""

    def __init__(self, text: str = "", bold: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        # A long path must not widen the dock.
        self.setMinimumWidth(40)
        if bold:
            self.setStyleSheet("font-weight: bold")
        self.say(text)

    def say(self, text: str | None) -> None:
        self.setText(text or "")
        if not text or self.parent():
            self.setVisible(bool(text))


class Choice(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """The wheel scrolls the page. It must never change a verdict that happens to lie under the mouse."""
        event.ignore()


def button(label: str, action: Callable[[], object]) -> QPushButton:
    made = QPushButton(label)
    made.clicked.connect(lambda: action())
    return made


def choice(*items: tuple[str, Any]) -> QComboBox:
    box = narrow(Choice())
    for label, value in items:
        box.addItem(label, value)
    return box


def narrow(box: AnyComboBox) -> AnyComboBox:
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(6)
    return box


def number(value: float, least: float, most: float, suffix: str = "", decimals: int = 0) -> QgsDoubleSpinBox:
    box = QgsDoubleSpinBox()
    box.setDecimals(decimals)
    box.setRange(least, most)
    box.setSuffix(suffix)
    box.setValue(value)
    box.setClearValue(value)
    return box


def line(hint: str = "") -> QLineEdit:
    made = QLineEdit()
    made.setPlaceholderText(hint)
    return made


def file_field(mode: QgsFileWidget.StorageMode = QgsFileWidget.StorageMode.GetFile, kinds: str = "") -> QgsFileWidget:
    field = QgsFileWidget()
    field.setStorageMode(mode)
    field.setFilter(kinds)
    field.setConfirmOverwrite(False)
    return field


def ask_path(parent: QWidget, title: str, start: Path, kinds: str) -> tuple[Path, bool] | None:
    """Returns a file to save, and whether the dialog has asked about replacing that very file."""
    chosen, kind = QFileDialog.getSaveFileName(parent, title, str(start), kinds)
    if not chosen:
        return None
    if f"*{Path(chosen).suffix.lower()})" in kinds:
        return Path(chosen), Path(chosen).exists()
    return Path(chosen + kind[kind.index("*") + 1 : -1]), False


class Box(QWidget):
    """Widgets side by side, or one under another. None is a stretch."""

    def __init__(self, parts: QBoxLayout, widgets: tuple[QWidget | None, ...]) -> None:
        super().__init__()
        self.parts = parts
        self.setLayout(parts)
        parts.setContentsMargins(0, 0, 0, 0)
        for widget in widgets:
            if widget is None:
                parts.addStretch()
            else:
                parts.addWidget(widget)


def row(*widgets: QWidget | None) -> Box:
    return Box(QHBoxLayout(), widgets)


def column(*widgets: QWidget | None) -> Box:
    return Box(QVBoxLayout(), widgets)


class Form(QWidget):
    def __init__(self, *rows: tuple[str, QWidget]) -> None:
        super().__init__()
        self.rows = QFormLayout(self)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for label, widget in rows:
            if label:
                self.rows.addRow(label, widget)
            else:
                self.rows.addRow(widget)

    def show_row(self, widget: QWidget, shown: bool) -> None:
        for part in filter(None, (widget, self.rows.labelForField(widget))):
            part.setVisible(shown)


def folded(title: str, name: str, content: QWidget) -> QgsCollapsibleGroupBox:
    """QGIS remembers, by `name`, whether it is open."""
    group = QgsCollapsibleGroupBox(title)
    group.setObjectName(f"egarsa_{name}")
    QVBoxLayout(group).addWidget(content)
    group.setCollapsed(True)
    return group


def fill_page(
    page: QWidget, scrolling: list[QWidget], fixed: list[QWidget], above: tuple[QWidget, ...] = ()
) -> QScrollArea:
    """What is `above` or `fixed` stays in sight on a small screen."""
    area, content = QScrollArea(), column(*scrolling, None)
    content.parts.setContentsMargins(0, 0, 4, 0)
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    layout = QVBoxLayout(page)
    layout.setContentsMargins(6, 6, 6, 6)
    for widget in (*above, area, *fixed):
        layout.addWidget(widget)
    return area


class KeyField(QPushButton):
    """A key that lives in QGIS's authentication manager. Only its id is remembered here."""

    def __init__(self, name: str, title: str) -> None:
        super().__init__()
        self.setting, self.title = f"egarsa/credentials/{STORED_AS.get(name, name)}", title
        self.clicked.connect(lambda: self._ask())
        self._show()

    def config_id(self) -> str:
        stored = QgsSettings().value(self.setting, "")
        return stored if stored and stored in QgsApplication.authManager().configIds() else ""

    def store(self, key: str) -> None:
        if key.strip():
            QgsSettings().setValue(
                self.setting, store_password(self.title, key.strip(), self.config_id()) or self.config_id()
            )
        elif self.config_id():
            QgsApplication.authManager().removeAuthenticationConfig(self.config_id())
        self._show()

    def _ask(self) -> None:
        prompt = tr(
            "Paste it here, or leave this empty to forget it.\nQGIS keeps it encrypted, under your master password."
        )
        key, given = QInputDialog.getText(self, self.title, prompt, QLineEdit.EchoMode.Password)
        if given:
            self.store(key)

    def _show(self) -> None:
        self.setText(tr("Stored. Change…") if self.config_id() else tr("Enter…"))


def value_of(widget: QWidget) -> Any:
    if isinstance(widget, QgsFileWidget):
        return widget.filePath()
    if isinstance(widget, KeyField):
        return widget.config_id()
    if isinstance(widget, QCheckBox):
        return widget.isChecked()
    if isinstance(widget, QComboBox):
        return widget.currentData()
    return widget.value() if isinstance(widget, QDoubleSpinBox) else widget.property("text").strip()


def set_value(widget: QWidget, value: Any) -> None:
    if isinstance(widget, QgsFileWidget):
        widget.setFilePath(value)
    elif isinstance(widget, QCheckBox):
        widget.setChecked(value)
    elif isinstance(widget, QComboBox):
        widget.setCurrentIndex(max(0, widget.findData(value)))
    elif isinstance(widget, QLineEdit):
        widget.setText(value)
    elif isinstance(widget, QDoubleSpinBox):
        widget.setValue(value)
