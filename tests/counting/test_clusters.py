"""A cluster's bucket."""

from datetime import date
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segmentgate.rows.clusters import bucket


def buckets(values, dtype=None):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype)})
    return frame.select(bucket(pl.col("x"))).to_series().to_list()


def split_mix(word):
    word = (word + 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def stored_bucket(text):
    """What stored runs were counted with, in plain integers."""
    data = text.encode()
    word = len(data)
    for start in range(0, len(data), 8):
        word = split_mix(word * 0x9E3779B97F4A7C15 + int.from_bytes(data[start : start + 8], "little"))
    return split_mix(word) % 256


@given(st.lists(st.text("abcé語-", min_size=1, max_size=40), min_size=1))
def test_the_bucket_of_a_text_never_changes(texts):
    assert buckets(texts) == list(map(stored_bucket, texts))


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_the_bucket_of_an_integer_never_changes(numbers):
    expected = [split_mix(number) % 256 for number in numbers]
    assert buckets(numbers, pl.Int64) == buckets(list(map(str, numbers))) == expected


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([7, None, 8], pl.UInt8),
        ([7, None, 2**64 - 1], pl.UInt64),
        ([7.0, float("nan"), 8.0], pl.Float32),
        ([7.0, float("nan"), 0.5], pl.Float64),
        ([Decimal("7.00"), None, Decimal("0.50")], None),
        ([" 7", " ", "x"], pl.String),
        (["7.0", None, "x"], pl.String),
        (["7", "", "x"], pl.Categorical),
        ([b"7", b"", b"x"], pl.Binary),
    ],
)
def test_a_value_has_one_bucket_in_any_type(values, dtype):
    assert buckets(values, dtype)[:2] == [*buckets([7]), None]


def test_clusters_match_as_segments_do():
    assert buckets(["007"]) != buckets([7])
    assert buckets([date(2026, 1, 2)]) == buckets(["2026-01-02"])
    assert buckets(["e\u0301"]) == buckets(["é"])
    assert buckets([2**64 - 1], pl.UInt64) == buckets([str(2**64 - 1)])
    assert buckets([None, None], pl.String) == [None, None]


@pytest.mark.parametrize("spell", [int, lambda n: n * 256, "customer-{:09}".format])
def test_consecutive_ids_scatter_as_if_by_chance(spell):
    sizes = np.bincount(buckets(list(map(spell, range(51_200)))), minlength=256)
    assert 0.7 < sizes.var() / sizes.mean() < 1.3
