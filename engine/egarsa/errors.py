"""Errors that a user can act on. Each message gives the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class EgarsaError(Exception):
    exit_status = 1
    # By this, a program can know the kind of error without reading English.
    code = "error"


class InputError(EgarsaError):
    """Bad input or a refusal. Nothing was changed."""

    exit_status = 2
    code = "bad_input"


class MissingExtra(InputError):
    code = "missing_extra"


class SiteMoved(InputError):
    """A verdict is refused, because its site no longer has the ends that the reviewer saw."""

    code = "site_moved"


class Stopped(EgarsaError):
    """The work cannot go on, as when a key is refused. Results so far are kept."""

    code = "stopped"


class Cancelled(Stopped):
    code = "cancelled"

    def __init__(self) -> None:
        super().__init__("Cancelled. Run the same command again to continue.")


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, each as `field: fault`."""
    faults = []
    for fault in error.errors():
        field = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] in ("enum", "literal_error"):
            message += f", not {fault['input']!r:.60}"
        faults.append(f"{field}: {message}" if field else message)
    return "; ".join(faults)


@contextmanager
def requires_extra(extra: str) -> Iterator[None]:
    """Wraps imports that only the larger installs can satisfy."""
    try:
        yield
    except ModuleNotFoundError as error:
        server = ", or use a model server (--server URL)" if extra == "model" else ""
        raise MissingExtra(
            f"This engine lacks the [{extra}] libraries, such as {error.name}. Install it again with them{server}."
        ) from error
