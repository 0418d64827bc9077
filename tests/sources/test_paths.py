import json

import deltalake
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from segmentgate.sources.footers import Footer
from segmentgate.sources.memory import memory_columns
from tests.sources.tally import Tally, refusal, segments

ROWS = [
    {"y": {"true": 1}, "p": [0.2, 0.8], "meta": {"region": "EU", "a.b": "x"}, "a": [{"b": "u"}]},
    {"y": {"true": 0}, "p": [0.9, 0.1], "meta": None, "a": []},
    {"y": {"true": 1}, "p": [0.5], "meta": {"region": "US", "a.b": "x"}, "a": None},
]
ROLES = {"columns": {"label": "y.true", "score": "p[1]"}, "score_threshold": 0.5}


@pytest.fixture(params=["polars", "pandas", "arrow", "parquet", "parquet by arrow", "json", "delta"])
def given(request, tmp_path, monkeypatch):
    """The rows in one format, and the config that reads them."""
    table = pa.Table.from_pylist(ROWS)
    if "parquet" in request.param:
        pq.write_table(table, tmp_path / "t.parquet")
        monkeypatch.setattr(Footer, "needs_arrow", lambda *_: "arrow" in request.param)
    elif request.param == "json":
        (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    elif request.param == "delta":
        deltalake.write_deltalake(tmp_path, table)
    else:
        return {"polars": pl.DataFrame(table), "pandas": pd.DataFrame(ROWS), "arrow": table}[request.param], ROLES
    return str(tmp_path), ROLES


def test_paths_serve_in_every_role(given):
    data, config = given
    tally = Tally(data, segments=["Meta.Region", "a[0].b", "meta.a.b"], **config)
    assert tally.matrix() == {("1", "1"): 1, ("0", ""): 1}
    assert tally.faults() == {"score": 1}
    assert tally.by("Meta.Region") == {"EU": 1, "US": 1, None: 1}
    assert tally.by("a[0].b") == {"u": 1, None: 2}
    assert tally.by("meta.a.b") == {"x": 2, None: 1}
    assert Tally(data, filter={"meta.region": ["EU"]}, **config).kept == 1


def test_a_wrong_path_lists_what_is_there(given):
    data, config = given
    for name in ("meta.country", "meta[0]", "meta"):
        assert '"meta.region", "meta.a.b"' in refusal(data, segments=[name], **config)
    assert '"a[0].b"' in refusal(data, segments=["a.b"], **config)


def test_a_real_column_wins():
    table = {"label": [1], "prediction": [1], "m": [{"g": "path"}], "m.g": ["column"]}
    assert segments(table, "m.g") == {"column": 1}


def test_a_key_of_a_map_and_a_field_like_a_pattern():
    tags = pa.array([[("k", "x")], [], None], pa.map_(pa.string(), pa.string()))
    table = pa.table({"label": [1] * 3, "prediction": [1] * 3, "tags": tags, "s": [{"a": 1, "*": 2}] * 3})
    assert segments(table, "tags.k") == {"x": 1, None: 2}
    assert segments(table, "s.*") == {"2": 3}


def test_an_index_into_spark_vectors():
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": [0.25, 0.75]},
        {"type": 0, "size": 3, "indices": [0, 1], "values": [0.1, 0.5]},
        {"type": 0, "size": 3, "indices": [2], "values": [1.0]},
        {"type": 0, "size": 1, "indices": [], "values": []},
    ]
    table = pa.table({"label": [1] * 4, "prediction": [1] * 4, "v": vectors})
    assert segments(table, "v[1]") == {"0.75": 1, "0.5": 1, "0": 1, None: 1}
    assert memory_columns(table) == ["label", "prediction", "v"]


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame, pa.Table.from_pylist])
def test_the_fields_of_structs_are_offered(make):
    assert memory_columns(make(ROWS)) == ["y", "p", "meta", "a", "y.true", "meta.region", "meta.a.b"]
