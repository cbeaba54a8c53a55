"""HTTP for every service: retries, time-outs, and messages that hold no secret."""

import logging
import os
from urllib.parse import quote, quote_plus

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

SECRETS = ("EGARSA_STREETVIEW_KEY", "EGARSA_STREETVIEW_SECRET", "EGARSA_SERVER_KEY")
RETRIES = 3
BACKOFF_S = 0.5


def secret(name: str) -> str:
    return os.environ.get(name, "").strip()


def redact(text: str) -> str:
    for value in filter(None, map(secret, SECRETS)):
        for spelling in (value, quote(value), quote_plus(value)):
            text = text.replace(spelling, "[hidden]")
    return text


def retrying_session(connections: int) -> requests.Session:
    retry = Retry(
        total=RETRIES,
        backoff_factor=BACKOFF_S,
        status_forcelist=(429, 500, 502, 503, 504),
        allowed_methods=None,
        raise_on_status=False,
        # A spent daily quota may ask for hours.
        retry_after_max=60,
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry, pool_maxsize=connections))
    return session


def describe(error: requests.RequestException) -> str:
    """The kind of fault, and no more: the exception's own text holds the URL, and so the key."""
    if isinstance(error, requests.exceptions.SSLError):
        return "its TLS certificate was not accepted"
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy did not let the request through"
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "the request timed out"
    if isinstance(error, ValueError):
        return "its address or its reply is malformed"
    return "the connection failed"


def excerpt(reply: requests.Response) -> str:
    """The status and the start of a reply's text, for a message."""
    is_image = reply.headers.get("Content-Type", "").startswith("image/")
    text = "" if is_image else " ".join(redact(reply.text).split())[:200]
    return f"HTTP {reply.status_code}: {text}" if text else f"HTTP {reply.status_code}"


# urllib3 logs whole URLs.
for _module in ("connection", "connectionpool", "poolmanager", "util.retry"):
    logging.getLogger(f"urllib3.{_module}").addFilter(lambda record: "key=" not in record.getMessage())
