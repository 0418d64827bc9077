"""The values of the keys that give a score for each class."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from segmentgate.config.fields import Text
from segmentgate.phrases import quoted


def _one_star(name: str) -> str:
    if name.count("*") > 1:
        raise ValueError(f'{quoted([name])} has more than one star. Write one, for the class, as in "p_*".')
    return name


def _a_column_each(columns: dict[str, str]) -> dict[str, str]:
    owners: dict[str, str] = {}
    for name, column in columns.items():
        if (first := owners.setdefault(column, name)) != name:
            raise ValueError(f"{quoted([first, name])} both have column {quoted([column])}. Give each class its own.")
    return {_class_name(name): column for name, column in columns.items()}


def _no_list(value: Any) -> Any:
    if isinstance(value, list | tuple):
        raise ValueError('a list does not say whose score each column is. Write "p_*", or {cat: p0, dog: p1}.')
    return value


def _kind(value: Any) -> str:
    return "[each]" if isinstance(value, Mapping) else "[one]"


def _class_name(name: str) -> str:
    if not name.strip():
        raise ValueError("a blank is no class. Name one.")
    return name.strip()


ClassName = Annotated[Text, AfterValidator(_class_name)]
# The brackets keep the tags out of the path in a message.
Scores = Annotated[
    Annotated[Text, AfterValidator(_one_star), Tag("[one]")]
    | Annotated[dict[Text, Text], Field(min_length=1), AfterValidator(_a_column_each), Tag("[each]")],
    Discriminator(_kind),
    BeforeValidator(_no_list),
]
