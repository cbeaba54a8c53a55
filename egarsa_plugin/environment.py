"""The engine's environment: without QGIS's libraries, and with its proxy and stored keys."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote, urlsplit

from qgis.core import QgsApplication, QgsAuthMethodConfig, QgsNetworkAccessManager, QgsProcessingException
from qgis.PyQt.QtNetwork import QNetworkProxy

from .words import tr

# These would make the engine's Python, GDAL and PROJ load QGIS's own files.
QGIS_VARIABLES = ("PYTHON", "GDAL_", "PROJ_", "QGIS_", "QT_", "OGR_", "GEOTIFF_", "CPL_", "__PYVENV")
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
# A QGIS that is installed here shares its folders with the whole system.
SYSTEM_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))


def engine_environment() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith(QGIS_VARIABLES)}
    root = Path(os.environ.get("OSGEO4W_ROOT") or QgsApplication.prefixPath())
    for name in SEARCH_PATHS:
        if name in variables and root not in SYSTEM_PREFIXES:
            entries = variables[name].split(os.pathsep)
            variables[name] = os.pathsep.join(entry for entry in entries if not Path(entry).is_relative_to(root))
    # OSGeo4W points these at its own bundle, which would hide the system's certificates.
    for name in CERTIFICATES:
        if root not in SYSTEM_PREFIXES and Path(variables.get(name, "")).is_relative_to(root):
            variables.pop(name, None)
    return {**variables, **_proxy()}


def stored_password(config_id: str) -> str:
    """A key, kept as the password of a Basic configuration in QGIS's authentication manager."""
    config = QgsAuthMethodConfig()
    QgsApplication.authManager().loadAuthenticationConfig(config_id, config, True)
    if not config.config("password"):
        raise QgsProcessingException(
            tr(
                "The stored credentials {0} have no password. Store the key as the password of a Basic authentication."
            ).format(config_id)
        )
    return config.config("password")


def store_password(name: str, password: str, replacing: str) -> str:
    """Returns the configuration's id, or nothing if the user gave no master password."""
    manager, config = QgsApplication.authManager(), QgsAuthMethodConfig("Basic")
    config.setName(f"EG-ARSA: {name}")
    config.setConfigMap({"username": "egarsa", "password": password})
    config.setId(replacing)
    return config.id() if manager.storeAuthenticationConfig(config, True)[0] else ""


def _proxy() -> dict[str, str]:
    network = QgsNetworkAccessManager.instance()
    proxy = network.fallbackProxy()
    if not proxy.hostName():
        return {}
    if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy:
        raise QgsProcessingException(tr("The engine cannot use a SOCKS proxy. Set an HTTP proxy in QGIS's options."))
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    url = f"http://{login}{proxy.hostName()}:{proxy.port()}"
    direct = [urlsplit(entry).hostname or entry for entry in network.noProxyList() if entry]
    values = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(["localhost", "127.0.0.1", *direct])}
    # Lower case wins where both are set, and Windows has only upper case.
    return {(name.upper() if os.name == "nt" else name): value for name, value in values.items()}
