"""The docks. They are imported when they are first opened, so that QGIS starts quickly."""
