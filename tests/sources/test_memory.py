"""Tables that a Python caller hands to `evaluate`."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from segmentgate.errors import InputError
from tests.sources.tally import Tally, refusal, segments
from tests.support import gate, joined, outcomes, value

TABLE = joined(outcomes(tp=3, fn=1, g="007"), outcomes(tp=1, fn=1, g=None))
FORMS = {
    "polars": lambda: TABLE,
    "lazy": TABLE.lazy,
    "pandas": TABLE.to_pandas,
    "pandas categories": lambda: TABLE.to_pandas().astype("category"),
    "pandas objects": lambda: TABLE.to_pandas().astype(object),
    "pandas nullable": lambda: TABLE.to_pandas().convert_dtypes(),
    "pandas on arrow": lambda: TABLE.to_pandas(use_pyarrow_extension_array=True),
    "pandas index": lambda: TABLE.to_pandas().set_index(["g", "label"]),
    "arrow": TABLE.to_arrow,
    "arrow stream": lambda: TABLE.to_arrow().to_reader(2),
    "duckdb": lambda: duckdb.from_arrow(TABLE.to_arrow()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_same_result(form):
    result = gate(FORMS[form](), segments=["g"])
    assert (value(result, "recall", g="007"), value(result, "recall", g=None)) == (0.75, 0.5)


def test_other_columns_may_hold_anything():
    things = [object()] * TABLE.height
    spans = pa.array([(1, 1, 1)] * TABLE.height, pa.month_day_nano_interval())
    tables = [
        TABLE.with_columns(other=pl.Series(things, dtype=pl.Object)),
        TABLE.to_pandas().assign(other=things).rename(columns={"other": 5}),
        TABLE.to_arrow().append_column("other", spans).append_column("other", spans),
    ]
    assert [Tally(table).kept for table in tables] == [6, 6, 6]


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (pd.cut([1, 5], [0, 2, 9]), ["(0, 2]", "(2, 9]"]),
        (pd.PeriodIndex(["2026-01", "2026-02", None], freq="M"), ["2026-01", "2026-02", None]),
        (pd.to_datetime(["2026-03-07 05:30+05:30", None]), ["2026-03-07", None]),
        ([3.0, float("nan")], ["3", None]),
    ],
)
def test_pandas_values_are_shown_as_they_are_meant(column, texts):
    assert segments(pd.DataFrame({"g": column, "label": 1, "prediction": 1})) == dict.fromkeys(texts, 1)


def test_periods_that_went_through_parquet_are_not_shown_as_ordinals(project):
    pd.DataFrame({"g": pd.PeriodIndex(["2026-01"], freq="M"), "label": 1, "prediction": 1}).to_parquet("t.parquet")
    assert "pandas periods" in refusal("t.parquet", segments=["g"])


@pytest.mark.parametrize("labels", [[1, "a"], [1, 2**70]])
def test_a_column_of_mixed_types_is_named(labels):
    assert 'column "label"' in refusal(pd.DataFrame({"label": labels, "prediction": 1}))


@pytest.mark.parametrize("data", [5, pl.Series([1]), pd.Series([1])])
def test_what_is_no_table_is_refused(data):
    assert "Pass a path, or a Polars, pandas, Arrow or Spark table" in refusal(data)


@pytest.mark.parametrize("empty", [TABLE.clear(), TABLE.clear().to_pandas(), TABLE.clear().to_arrow()])
def test_an_empty_table_cannot_pass(empty):
    with pytest.raises(InputError, match="no rows"):
        gate(empty)
