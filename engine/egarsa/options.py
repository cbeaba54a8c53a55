"""Declaring an option once. The Python API, the command line and the plugin all take it from its dataclass."""

from dataclasses import field, fields
from typing import Any, TypeVar

T = TypeVar("T")
# A feature of another layer belongs to a road that lies within so many metres.
DEFAULT_WITHIN_M = 50.0


def option(default: T, description: str, flag: str | None = None, hidden: bool = False) -> T:
    """A field of a dataclass of options. Its flag on the command line is its own name, unless `flag` gives another."""
    return field(default=default, metadata={"description": description, "flag": flag, "hidden": hidden})


def flags(options: Any) -> dict[str, str]:
    """The flag of each field of a dataclass of options."""
    return {own.name: own.metadata["flag"] or f"--{own.name.replace('_', '-')}" for own in fields(options)}


def documented(options: type[T]) -> type[T]:
    """Adds each option's description to the docstring of its class, where `help` shows it."""
    lines = [f"    {own.name}: {own.metadata['description']}" for own in fields(options)]  # type: ignore[arg-type]
    options.__doc__ = "\n".join([options.__doc__ or "", "", "Attributes:", *lines])
    return options
