"""Which rows `discover` searches: those of one segment, and those of an earlier window."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from difflib import get_close_matches

import polars as pl

from segmentgate.config.model import Config
from segmentgate.discover.tallies import count_by
from segmentgate.errors import InputError
from segmentgate.phrases import quoted, quoted_values, segment_name
from segmentgate.plan.classes import as_stored
from segmentgate.plan.columns import keys

Where = Mapping[str, str | None]
_MOST_COMPARED = 5_000


def inside(config: Config, where: Where) -> Config:
    """The config, keeping only that segment's rows."""
    for column, value in where.items():
        kept = config.filter.get(column, (value,))
        if as_stored(value, text_column=False) not in {as_stored(each, text_column=False) for each in kept}:
            raise InputError(
                f"--where: {quoted([segment_name(where)])} has no rows, because `filter` keeps only "
                f"{quoted_values(kept)} of {quoted([column])}. Name one of those."
            )
    return config.model_copy(update={"filter": config.filter | {column: (value,) for column, value in where.items()}})


def refuse_misplaced(since: date, config: Config, as_of: date) -> None:
    if not config.window:
        raise InputError(
            "--since compares the `window` with the same window as of that date, and the config has no `window`. "
            "Add one, such as `window: {column: day, days: 1}`."
        )
    if not date(1900, 1, 1) <= since < as_of:
        raise InputError(f"--since {since} must be before the day of this run, {as_of}. Check it, and --as-of.")


@contextmanager
def naming_the_nearest(config: Config, where: Where, as_of: date) -> Iterator[None]:
    """Where counting fails because the segment has no rows, says so. Only then is the table read for its segments."""
    try:
        yield
    except InputError:
        if not where or count_by([], inside(config, where), as_of)[1].cells[()]["rows"].sum():
            raise
        columns = tuple(where)
        cells = count_by([columns], config, as_of)[1].cells[columns]
        commonest = cells.group_by(keys(columns)).agg(pl.sum("rows")).sort("rows", *keys(columns), descending=True)
        found = commonest.select(keys(columns)).head(_MOST_COMPARED).rows()
        names = {(name := segment_name(dict(zip(columns, values, strict=True)))).lower(): name for values in found}
        if not names:
            raise
        (nearest,) = get_close_matches(segment_name(where).lower()[:200], names, n=1, cutoff=0)
        days = " from {} to {}".format(*config.window.span(as_of)) if config.window else ""
        raise InputError(
            f"--where: {quoted([segment_name(where)])} has no rows{days}. "
            f"The nearest segment that has is {quoted([names[nearest]])}."
        ) from None
