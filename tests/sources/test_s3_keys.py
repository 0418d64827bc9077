"""Odd keys and changing objects, against a moto server on loopback."""

import gzip
import io
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from segmentgate.rows import row_sources as feeds
from segmentgate.sources import doubled
from tests.sources import test_s3
from tests.sources.tally import Tally, refusal, segments
from tests.support import outcomes

store = test_s3.store


@pytest.fixture(scope="module")
def slashes(store):
    for number, key in enumerate(["g=a/1", "g=a//1", "/g=b/1", "g=c///deep//1"]):
        store(f"slashes/{key}.parquet", outcomes(tp=2**number))
    store("slashes//_temporary/1.parquet", outcomes(fn=50))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("slashes", {"a": 3, "b": 4, "c": 8}),
        ("slashes/*/*.parquet", {"a": 3, "b": 4}),
        ("slashes//g=b", {"b": 4}),
        ("slashes/g=a//1.parquet", {"a": 2}),
    ],
)
def test_keys_with_a_doubled_slash_are_read(slashes, path, expected):
    assert segments(f"s3://scores/{path}") == expected


def test_text_under_a_doubled_slash(store):
    store("doubled_text//a.csv.gz", gzip.compress(b"label,prediction\n1,1\n"))
    assert Tally("s3://scores/doubled_text").kept == 1


def test_without_the_extra_a_doubled_slash_is_refused(slashes, monkeypatch):
    monkeypatch.setattr(doubled, "find_spec", lambda name: None)
    assert "doubled slash" in refusal("s3://scores/slashes")


def test_null_partitions_are_read_and_hidden_folders_told(store):
    for key in ("a/1.parquet", "_NULL_/1.parquet", "_late/000000_0", "_spark_metadata/0"):
        store(f"export/{key}", outcomes(tp=1))
    tally = Tally("s3://scores/export")
    assert tally.kept == 2
    places = [doubt.subject["path"] for doubt in tally.counted.doubts]
    assert places == ["s3://scores/export/_late", "s3://scores/export/_spark_metadata/0"]


def test_far_dates_in_int96(store):
    times = pa.array([datetime(1, 1, 1), datetime(9999, 12, 31)], pa.timestamp("us"))
    table = pa.table({"label": [1, 1], "prediction": [1, 1], "g": times})
    pq.write_table(table, buffer := io.BytesIO(), use_deprecated_int96_timestamps=True, store_schema=False)
    store("int96.parquet", buffer.getvalue())
    assert segments("s3://scores/int96.parquet") == {"0001-01-01": 1, "9999-12-31": 1}


@pytest.mark.parametrize("key", ["replaced/a.parquet", "replaced//b.parquet"])
def test_an_object_that_is_replaced_after_its_footer_was_read(store, monkeypatch, key):
    store(key, outcomes(fn=3))
    open_table = feeds.open_table

    def open_and_replace(*arguments, **options):
        table = open_table(*arguments, **options)
        store(key, outcomes(tp=3))
        return table

    monkeypatch.setattr(feeds, "open_table", open_and_replace)
    assert "changed while" in refusal(f"s3://scores/{key}")
