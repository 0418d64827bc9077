"""What five range and not-null checks add to a run."""

import polars as pl

from tests.benchmarks import tables
from tests.benchmarks.timing import command, in_turn, row

RANGES = [
    {"type": "expect_column_values_to_be_between", "column": column, "min_value": 0, "max_value": 1}
    for column in ("score", "label")
]
NOT_NULL = [
    {"type": "expect_column_values_to_not_be_null", "column": column} for column in ("score", "label", "region")
]


@tables.kept(".parquet")
def with_scores(path, rows):
    """Only the data checks read the score, so the run without them is the quickest kind."""
    pl.concat(tables.blocks(rows)).write_parquet(path)


def data_checks(rounds):
    path = with_scores(10 * tables.MILLION)
    runs = command(path), command(path, data_checks=RANGES + NOT_NULL)
    without, checked = in_turn(*runs, rounds=rounds)
    row("`run`, 10M rows with five data checks / without", checked.seconds, without.seconds, 2)
