"""EG-ARSA for QGIS. It imports only QGIS and the standard library; the engine is a separate process."""

from qgis.gui import QgisInterface

from .plugin import Plugin


def classFactory(iface: QgisInterface) -> Plugin:
    return Plugin(iface)
