"""EG-ARSA for QGIS. It imports only QGIS and the standard library; the engine is a separate process."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qgis.gui import QgisInterface

    from .plugin import Plugin


def classFactory(iface: QgisInterface) -> Plugin:
    # It is imported here, so that the installer's recipe can be used without QGIS.
    from .plugin import Plugin

    return Plugin(iface)
