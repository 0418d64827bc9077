from datetime import date
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from segmentgate import InputError, evaluate
from segmentgate.config.load import Settings
from segmentgate.counting import counter, counts
from segmentgate.counting.census import Census, refuse_by_census
from segmentgate.counting.engines import count, count_each
from segmentgate.plan.counting import count_spec
from segmentgate.rows import selection, sinks
from segmentgate.rows.stream import opened
from segmentgate.sources.table import raw

NAMES = ("a", "b", "c")


def spec_of(**settings):
    return count_spec(Settings.from_mapping({"segments": ["g"]} | settings).validated(), date(2026, 1, 1))


def candidates(rows=300):
    """Each candidate has no answer in rows of its own."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.integers(0, 2, rows) for name in ("label", "old")}).with_columns(
        id=pl.int_range(rows), g=pl.Series(rng.choice(["x", "y", "z"], rows)), n=pl.Series(rng.integers(0, 4, rows))
    )
    for step, name in enumerate(NAMES):
        score = pl.when(pl.col("id") % (7 + step) > 0).then(pl.Series(rng.random(rows)))
        table = table.with_columns((score > 0.5).cast(pl.Int64).alias(name), score.alias(f"{name}_score"))
    return table


def assert_same(ours, theirs):
    assert (ours.filtered, ours.rows_by_file, ours.of_ids) == (theirs.filtered, theirs.rows_by_file, theirs.of_ids)
    assert (ours.kept_values, ours.expanded_rows) == (theirs.kept_values, theirs.expanded_rows)
    assert ours.tables.keys() == theirs.tables.keys()
    for name, tables in theirs.tables.items():
        for columns, table in tables.items():
            assert_frame_equal(ours.tables[name][columns], table, check_row_order=False)


@pytest.mark.parametrize(
    "settings",
    [
        lambda name: {"columns": {"prediction": name}},
        lambda name: {"columns": {"prediction": name, "count": "n"}, "filter": {"g": ["x", "y"]}},
        lambda name: {"columns": {"prediction": name, "cluster": "n"}, "baseline": {"column": "old"}},
        lambda name: {"columns": {"score": f"{name}_score"}, "score_threshold": 0.4},
        lambda name: (
            {"columns": {"prediction": name, "id": "id"}, "labels": "first.parquet", "filter": {"g": "x"}}
            | {"input": "first.parquet"}
        ),
    ],
)
def test_three_candidates_in_one_scan_equal_three_runs(project, monkeypatch, settings):
    monkeypatch.setattr(sinks, "_SHARED_BYTES", 4_000)
    candidates()[:130].write_parquet("first.parquet", row_group_size=50)
    candidates()[130:].write_parquet("second.parquet", row_group_size=50)
    specs = [spec_of(**{"input": "*.parquet"} | settings(name)) for name in NAMES]
    for spec, together in zip(specs, count_each(specs), strict=True):
        alone = count(spec)
        assert_same(together.counts, alone.counts)
        assert together.inputs == alone.inputs


def test_a_segment_that_outgrows_its_codes_loses_no_row(project, monkeypatch):
    monkeypatch.setattr(sinks, "_SHARED_BYTES", 100_000)
    row = pl.int_range(400_000)
    late = pl.when(row < 350_000).then(row % 7).otherwise(row % 600).cast(pl.String)
    pl.select(g=late, label=row % 2, a=row % 3 % 2, b=row % 5 % 2).write_parquet("t.parquet", row_group_size=20_000)
    specs = [spec_of(input="t.parquet", segments=["g"], columns={"prediction": name}) for name in "ab"]
    for spec, together in zip(specs, count_each(specs), strict=True):
        assert_same(together.counts, count(spec).counts)


def watched(table):
    """A query, and the sizes of the batches that it has given."""
    sizes = []
    return table.lazy().map_batches(lambda batch: (sizes.append(batch.height), batch)[1]), sizes


@pytest.mark.parametrize("role", ["prediction", "score"])
def test_a_query_is_run_once_for_all_candidates_and_passes(role):
    query, sizes = watched(candidates())
    further = {"score_threshold": 0.5} if role == "score" else {}
    counted = count_each([spec_of(columns={role: name}, **further) for name in NAMES], query)
    assert sum(sizes) == 300
    assert [each.counts.cells[()].drop_nulls("fault")["rows"].sum() for each in counted] == [43, 38, 34]


def test_candidates_with_many_scores_share_their_passes():
    table, passes = candidates(250_000), []
    specs = [spec_of(columns={"score": f"{name}_score"}, score_threshold=0.5) for name in NAMES]
    for each in (specs[:1], specs):
        done = []
        count_each(each, table, lambda rows, total, done=done: done.append(rows))
        passes.append(done.count(table.height))
    assert passes[0] == passes[1] > 0


def test_one_candidates_error_ends_the_scan():
    specs = [spec_of(columns={"prediction": name}) for name in ("a", "b_score")]
    with pytest.raises(InputError, match="more than 1,000 classes"):
        count_each(specs, candidates(3_000))


class WrongRows:
    done = False

    def __init__(self, spec):
        self.spec, self.ids = spec, []

    def add(self, rows):
        is_wrong = pl.col("fault").is_null() & (pl.col("label") != pl.col("prediction"))
        for batch in rows.batches({"id": pl.col(raw("id"))}):
            self.ids += batch.filter(rows.expressions.per_row(batch, is_wrong))["id"].to_list()

    def result(self):
        return self.ids


def test_a_sink_knows_the_valid_rows_and_reconciles_with_the_counts():
    table, spec = candidates(), spec_of(columns={"prediction": "a", "id": "id"}, filter={"g": ["x", "y"]})
    with opened([spec], {"predictions": table}, lambda done, total: None) as stream:
        (ids,) = stream.feed([partial(WrongRows, stream.specs[0])])
    assert ids == table.filter(pl.col("g") != "z", pl.col("a") != pl.col("label"))["id"].to_list()
    assert len(ids) == count(spec, table).counts.cells[()].filter(pl.col("label") != pl.col("prediction"))["rows"].sum()


def test_an_arrow_stream_is_not_used_up_by_a_look_at_its_columns():
    table = pl.DataFrame({"id": [1, 2, 3], "p_a": [0.9, 0.2, 0.6], "p_b": [0.1, 0.8, 0.4], "label": ["a", "b", "b"]})
    predictions, labels = (pa.table(part).to_reader() for part in (table.drop("label"), table["id", "label"]))
    config = {"task": "multiclass", "columns": {"scores": "p_*", "id": "id"}, "labels": labels}
    assert evaluate(predictions, config, report_only=True).rows["counted"] == 3


def test_an_error_that_is_no_overflow_is_not_tried_again(monkeypatch):
    calls = []

    def failing(*arguments):
        calls.append(arguments)
        raise pl.exceptions.ComputeError("broken")

    monkeypatch.setattr(counter, "grouped", failing)
    with pytest.raises(pl.exceptions.ComputeError, match="broken"):
        count(spec_of(columns={"prediction": "a"}), candidates())
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("limit", "columns", "phrase"),
    [("MAX_CELLS", {}, "confusion matrices"), ("MAX_BUCKET_CELLS", {"cluster": "n"}, "by cluster")],
)
def test_a_census_refuses_too_many_cells_before_any_is_counted(monkeypatch, limit, columns, phrase):
    table, spec = candidates(20_000), spec_of(columns={"prediction": "a"} | columns, segments=["id"])
    whole = count(spec, table).counts
    monkeypatch.setattr(counter, "CROWDED_CELLS", 100)
    assert_same(count(spec, table).counts, whole)
    monkeypatch.setattr(counts, limit, 10_000)
    monkeypatch.delattr(counter, "grouped")
    with pytest.raises(InputError, match=phrase):
        count(spec, table)


def test_a_census_tells_the_pairs_of_a_segment_and_a_class():
    rows = pl.int_range(100_000, eager=True)
    table = pl.DataFrame({"g": rows // 100, "label": rows % 100, "prediction": (rows % 100 + 50).cast(pl.Float64)})
    spec = spec_of(task="multiclass", segments=["g"])
    with opened([spec], {"predictions": table}, lambda done, total: None) as stream:
        (census,) = stream.feed([lambda: Census(spec, clustered=False)])
    refuse_by_census(census, most_pairs=160_000)  # Each of 1,000 segments has 150 classes.
    with pytest.raises(InputError, match="pairs, past the limit of 135,000"):
        refuse_by_census(census, most_pairs=135_000)


@pytest.mark.parametrize(
    ("values", "listed"),
    [
        (pl.Series(["EU", " EU", "eu", "", None, "US"]), ["EU", None]),
        (pl.Series(["EU", "eu", None, "US"], dtype=pl.Categorical), ["EU"]),
        (pl.Series(["EU", "US"], dtype=pl.Enum(["US", "EU"])), ["none"]),
        (pl.Series([0.0, -0.0, 1.5, float("nan"), None], dtype=pl.Float32), ["0", None]),
        (pl.Series([0.0, 1.5, float("nan")], dtype=pl.Float16), ["1.5"]),
        (pl.Series([True, False, None]), ["True"]),
        (pl.Series([1, 2, None]).cast(pl.Decimal(5, 2)), ["1"]),
        (pl.Series([1, 2]).cast(pl.Datetime("ms", "UTC")), ["1970-01-01 00:00:00.001"]),
        (pl.Series([b"EU", b"US"]), ["EU"]),
        (pl.Series([None, None]), [None]),
    ],
)
def test_a_filter_on_distinct_values_equals_one_on_every_row(monkeypatch, values, listed):
    table = candidates().with_columns(region=values.gather(np.arange(300) % len(values)))
    spec = spec_of(columns={"prediction": "a"}, filter={"region": listed})
    by_row = count(spec, table).counts
    monkeypatch.setattr(selection, "_PROBE_ROWS", 100)
    assert_same(count(spec, table).counts, by_row)
