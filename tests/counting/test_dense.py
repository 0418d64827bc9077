from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from segmentgate.counting.grouping import dense
from segmentgate.rows.bins import bin_number

KINDS = {
    "flag": (pl.Boolean, [True, False]),
    "small": (pl.Int8, [-128, -1, 0, 127]),
    "far": (pl.UInt64, [297, 300]),
    "day": (pl.Date, [date(1969, 12, 30), date(1970, 1, 2)]),
    "text": (pl.Categorical(pl.Categories("dense")), ["a", "b", ""]),
    "level": (pl.Enum(["low", "high"]), ["low", "high"]),
}
ROWS = st.fixed_dictionaries(
    {name: st.sampled_from([*values, None]) for name, (_, values) in KINDS.items()}
    | {"amount": st.none() | st.integers(-9, 9).map(float)}
)
SCHEMA = {name: dtype for name, (dtype, _) in KINDS.items()} | {"amount": pl.Float64}
KEYS = st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=3, unique=True).map(tuple)


@given(
    st.lists(st.lists(ROWS, min_size=1, max_size=8), min_size=1, max_size=4),
    st.lists(
        st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=3, unique=True).map(tuple), min_size=1, max_size=3
    ),
)
def test_arrays_count_as_polars_does(batches, groupings):
    rows = pl.concat(pl.LazyFrame(batch, SCHEMA) for batch in batches)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dense, "LEAST_BATCH_ROWS", 1)  # So that keys outgrow their axes.
        found = dense.grouped_densely(rows, [(keys, ("amount",)) for keys in groupings])
    for keys, frame in zip(groupings, found, strict=True):
        expected = rows.group_by(keys).agg(pl.sum("amount"), rows=pl.len().cast(pl.Int64)).collect()
        assert_frame_equal(frame.group_by(keys).sum(), expected, check_row_order=False)


@pytest.mark.parametrize("values", [[0, 10**9], [2**64 - 1], [0.5], ["a"], []])
def test_other_keys_are_left_to_polars(values):
    dtype = pl.UInt64 if all(isinstance(value, int) for value in values) else None
    assert dense.grouped_densely(pl.Series("key", values, dtype).to_frame().lazy(), [(("key",), ())]) is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranks_from_the_table_equal_a_search(dtype):
    rng = np.random.default_rng(0)
    odd = [0.0, -0.0, np.inf, -np.inf, 1e-320, -1e-320, 1e-44, 3e38, -3e38]
    scales = 10.0 ** rng.integers(-30, 30, 50_000)
    numbers = np.concatenate([rng.normal(size=50_000), rng.normal(size=50_000) * scales, odd]).astype(dtype)
    edges = np.unique([*rng.choice(numbers, 1_000), 0.0])
    numbers = np.concatenate([numbers, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]).astype(dtype)
    found = pl.DataFrame({"x": numbers}).select(bin_number(pl.col("x"), pl.Series(edges)))["x"]
    assert (found.to_numpy() == edges.astype(dtype).searchsorted(numbers, "right")).all()
