"""`derive` groups: a column's values, gathered under names."""

import polars as pl

from segmentgate.config.shaping import Derived, in_two_groups
from segmentgate.counting.values import as_stored
from segmentgate.errors import InputError


def group_of(text: pl.Expr, name: str, derived: Derived, text_column: bool) -> pl.Expr:
    """A missing value is not one of the `other` ones: it stays missing, unless a group lists it."""
    groups: dict[str | None, str] = {}
    for value, group in derived.members.items():
        # Only the column's type shows whether 1 and 1.0 are one value.
        if (first := groups.setdefault(as_stored(value, text_column), group)) != group:
            raise InputError(f"`derive.{name}.groups`: {in_two_groups(value, first, group)}")
    of_missing = pl.lit(groups.pop(None, None), pl.String)
    listed = text.replace_strict(groups, default=pl.lit(derived.other, pl.String), return_dtype=pl.String)
    return pl.when(text.is_null()).then(of_missing).otherwise(listed)


def members_among(texts: pl.Series, derived: Derived, text_column: bool) -> list[str | None]:
    """The listed values that occur, as the config spells them."""
    found = set(texts)
    return [value for value in derived.members if as_stored(value, text_column) in found]
