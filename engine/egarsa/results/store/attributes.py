"""The user's own attributes as columns beside ours."""

from collections.abc import Iterable, Sequence

from egarsa.results.store.schema import SQL_TYPES, Row, columns


def attribute_names(kind: type[Row], names: list[str], reserved: Sequence[str] = ()) -> dict[str, str]:
    """Column names in this table for the user's own attributes. One that is taken gets `src_` in front."""
    return names_beside([*columns(kind), *reserved], names)


def names_beside(ours: Iterable[str], names: list[str]) -> dict[str, str]:
    taken = {"fid", "geom", *(name.lower() for name in ours)}
    own = {name.lower() for name in names}
    renamed = {}
    for name in names:
        free = name
        while free.lower() in taken or (free != name and free.lower() in own):
            free = f"src_{free}"
        taken.add(free.lower())
        renamed[name] = free
    return renamed


def sql_type_of(values: Iterable[object]) -> str:
    """Returns the type of a column that holds these values of the user's."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        return "REAL"
    return SQL_TYPES.get(kinds.pop(), "TEXT") if len(kinds) == 1 else "TEXT"
