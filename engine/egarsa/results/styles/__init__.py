"""QGIS styles. They are stored in the file, so that it opens styled without the plugin."""
