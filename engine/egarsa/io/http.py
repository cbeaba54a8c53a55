"""HTTP for every service: bounded replies, and messages that hold no secret."""

import logging
import os
import re
import time
from typing import Any
from urllib.parse import quote, quote_plus, unquote, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from egarsa.errors import InputError

# Every variable of this form holds a secret, whichever service it is for.
SECRET_NAME = re.compile(r"EGARSA_\w+_(KEY|SECRET|TOKEN|PASSWORD)")
ADDRESS_NAME = re.compile(r"EGARSA_\w+_URL|https?_proxy", re.IGNORECASE)
SECRET_FORMS = re.compile(
    r"(;pwd=)[^;\n]+(?=;)"
    r"|([?&;][\w-]*(?:key|token|secret|signature|password|pwd|sig|auth)=)(?:'[^'\n]*'|[^&\s\"'<>]+)"
    r"|(://[^/\s:@]+:)[^/\s@]+(?=@)"
    r"|(\bBearer )[\w.~+/=-]{8,}"
    # This is how a database's connection string has it. Oracle's and ODBC's have it after the user's name.
    r"|(\b(?:OCI|ODBC|GEORASTER):[^/,\s@=]+[/,])(?:\"[^\"\n]*\"|\S+(?=@)|\S+)"
    r"""|(\bpassword *= *)(?:'(?:\\.|[^'\\\n])*'|"[^"\n]*"|\S+)""",
    re.IGNORECASE,
)
MAX_REPLY_BYTES = 100_000_000
SLOWEST_BYTES_A_SECOND = 5_000


class TooLarge(requests.RequestException):
    pass


def secret(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{name} holds a character that no key has, such as a curly quote. Copy it again.")
    return value


def address(variable: str, default: str) -> str:
    return (os.environ.get(variable) or default).rstrip("/")


def secret_names() -> list[str]:
    return list(filter(SECRET_NAME.fullmatch, os.environ))


def redact(text: str, shortest: int = 1) -> str:
    """Hides our own keys in any spelling, and whatever else has the form of a secret."""
    values = [os.environ[name].strip() for name in secret_names()]
    values += [part for name, url in os.environ.items() if ADDRESS_NAME.fullmatch(name) for part in _secrets_in(url)]
    for value in (value for value in values if len(value) >= shortest):
        for spelling in (value, quote(value), quote_plus(value)):
            text = text.replace(spelling, "[hidden]")
    return SECRET_FORMS.sub(lambda found: f"{_name(found)}[hidden]", text)


def _name(secret: re.Match[str]) -> str:
    return next(filter(None, secret.groups()))


def _secrets_in(url: str) -> list[str]:
    """A tile server's key can be anywhere in its address: in the query, in the path, or as a password."""
    named = [found[0][len(_name(found)) :] for found in SECRET_FORMS.finditer(url)]
    parts = [
        part for part in re.split("[/?&=]", url)[3:] if len(part) >= 16 and re.search(r"\d", part) and "{" not in part
    ]
    return [spelling for part in (*named, *parts) if len(part) > 3 for spelling in (part, unquote(part))]


class Session(requests.Session):
    """It makes no retries: services report their faults in the body, so only their clients can tell which pass."""

    def __init__(self, connections: int) -> None:
        super().__init__()
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(pool_maxsize=connections))
        self.stream = True
        self.hooks["response"].append(_read_bounded)  # type: ignore[arg-type]
        self.settings: dict[str, Any] = {}

    def merge_environment_settings(self, url: Any, *others: Any) -> Any:
        """Looks the settings up once for each host, since finding the proxy costs more than a request does."""
        host = "://".join(urlsplit(url)[:2])
        if host not in self.settings:
            self.settings[host] = super().merge_environment_settings(url, *others)
        return self.settings[host]


def _read_bounded(reply: requests.Response, timeout: float | tuple[float, float], **_: Any) -> None:
    """The read timeout covers the whole reply. Otherwise a server that trickles bytes would never time out."""
    allowed_s = timeout[1] if isinstance(timeout, tuple) else timeout
    deadline = time.monotonic() + allowed_s
    declared = reply.headers.get("Content-Length", "")
    body = bytearray()
    with reply:
        if declared.isdecimal() and int(declared) > MAX_REPLY_BYTES:
            raise TooLarge
        try:
            while chunk := reply.raw.read1(1 << 16, decode_content=True):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise TooLarge
                # A large image on a slow line is no trickle.
                if time.monotonic() > deadline + len(body) / SLOWEST_BYTES_A_SECOND:
                    raise requests.ReadTimeout
        except urllib3.exceptions.ReadTimeoutError as error:
            raise requests.ReadTimeout from error
        except urllib3.exceptions.HTTPError as error:
            raise requests.exceptions.ChunkedEncodingError from error
        reply._content, reply._content_consumed = bytes(body), True  # type: ignore[attr-defined]


def retry_after(reply: requests.Response) -> float:
    asked = reply.headers.get("Retry-After", "")
    return float(asked) if asked.isdecimal() else 0


def timed_out(error: requests.RequestException) -> bool:
    return isinstance(error, requests.Timeout) or "timed out" in str(error)


def is_lasting(error: requests.RequestException) -> bool:
    """Whether the same request would only fail again."""
    return isinstance(error, TooLarge | ValueError) or "CERTIFICATE_VERIFY_FAILED" in str(error)


def describe(error: requests.RequestException) -> str:
    """The kind of fault, and no more: the exception's own text holds the URL, and so the key."""
    if isinstance(error, TooLarge):
        return f"its reply is over {MAX_REPLY_BYTES / 1e6:g} MB"
    if isinstance(error, requests.exceptions.SSLError):
        return "its TLS certificate was not accepted"
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy did not let the request through"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "its reply broke off"
    if timed_out(error):
        return "the request timed out"
    if isinstance(error, ValueError):
        return "its address or its reply is malformed"
    return "the connection failed"


def excerpt(reply: requests.Response) -> str:
    """The status and the start of a reply's text, for a message."""
    is_image = reply.headers.get("Content-Type", "").startswith("image/")
    text = "" if is_image else " ".join(redact(reply.content[:5000].decode(errors="replace")).split())[:200]
    return f"HTTP {reply.status_code}: {text}" if text else f"HTTP {reply.status_code}"


# urllib3 logs whole URLs.
for _module in ("connection", "connectionpool", "poolmanager", "util.retry"):
    logging.getLogger(f"urllib3.{_module}").addFilter(
        lambda record: not any(mark in record.getMessage() for mark in ("key=", "access_token="))
    )
