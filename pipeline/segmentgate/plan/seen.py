"""What rows were seen to hold of the values that the config lists."""

from collections.abc import Sequence

import polars as pl

# A column, or a key of the config, with a value of it that some kept row has. The window's column is None.
Seen = tuple[str | None, str | None]
# Before a column's name, it marks a value that the config lists only in another letter case.
SIMILAR = "similar:"


def similar_to(listed: Sequence[str | None], values: pl.Series) -> list[str]:
    """The values that are not listed, and differ from one that is only in letter case."""
    known, distinct = pl.Series(listed, dtype=pl.String), values.drop_nulls().unique().sort()
    alike = distinct.str.to_lowercase().is_in(known.str.to_lowercase().implode())
    return distinct.filter(alike & ~distinct.is_in(known.implode())).to_list()
