"""Times in ISO 8601 are read a quick way, which must agree with Python."""

from datetime import UTC, datetime

import polars as pl
import pytest

from segmentgate.rows.parsing import iso_moments


def read(*texts):
    frame = pl.LazyFrame({"at": texts})
    moments = iso_moments(frame, pl.col("at"))
    return None if moments is None else frame.select(moments).collect().to_series().to_list()


@pytest.mark.parametrize("time", ["T23:30:59Z", " 23:30", " 23:30:59.999999999", "T23:30:00-02:00", " 01:30:00.5+0530"])
def test_the_usual_forms(time):
    moment = datetime.fromisoformat("2026-03-07" + time)
    assert read("2026-03-07" + time, "", None) == [moment.replace(tzinfo=moment.tzinfo or UTC), None, None]


@pytest.mark.parametrize("other", ["2026-03-07", "2026-03-07T10:00", "2026-02-30T10:00Z", "9999-12-31T10:00Z", "NA"])
def test_one_other_value_leaves_the_column_to_the_full_rules(other):
    assert read(*["2026-03-07T10:00Z"] * 200, other) is None
