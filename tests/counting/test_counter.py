from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from segmentgate import InputError
from segmentgate.config.load import Settings
from segmentgate.counting.counts import merged
from segmentgate.counting.engines import count
from segmentgate.counting.grouping.plan import choose_plan
from segmentgate.gate.assessment import assess
from segmentgate.plan.columns import key
from segmentgate.plan.counting import count_spec
from segmentgate.runs import Run
from segmentgate.sources import parquet
from segmentgate.tune.ranked import by_rank
from tests.metrics.tables import tables
from tests.support import RECALL_FLOOR, outcomes


def config_of(**settings):
    return Settings.from_mapping(settings).validated()


def counts_of(table, **settings):
    return count(count_spec(config_of(**settings), date.today()), table).counts


@given(tables([0, 1]), st.integers(0, 40))
def test_merged_parts_equal_the_whole(table, cut):
    settings = {"segments": ["g", ["g", "score"]], "columns": {"weight": "weight", "score": "score"}}
    whole, parts = (
        counts_of(table, **settings),
        merged([counts_of(part, **settings) for part in (table[:cut], table[cut:])]),
    )
    for columns in whole.cells:
        assert_frame_equal(parts.cells[columns], whole.cells[columns], check_row_order=False)
        assert_frame_equal(parts.scores[columns], whole.scores[columns], check_row_order=False)


def test_counts_stay_right_past_2_to_the_32_rows():
    settings = {"segments": ["g"], "checks": RECALL_FLOOR}
    counts = counts_of(outcomes(tp=9, fp=1, fn=1, tn=9, g="a"), **settings)
    for _ in range(30):
        counts = merged([counts, counts])
    result = assess(counts, config_of(**settings), Run.start(), [])
    assert result.rows.counted == 20 * 2**30
    assert result.metrics.collect().filter(metric="recall").select("value", "support").rows() == [(0.9, 10 * 2**30)] * 2
    assert result.metrics.collect().filter(metric="mcc")["value"].to_list() == pytest.approx([0.8, 0.8])
    assert "9,663,676,416 of 10,737,418,240" in result.findings["message"][0]


@pytest.mark.parametrize("late_values", [1_000, 100_000])
def test_a_column_that_outgrows_its_codes_late_is_counted_right(project, monkeypatch, late_values):
    monkeypatch.setattr(parquet, "PIECE_ROWS", 250_000)
    row = pl.int_range(400_000)
    table = pl.select(
        g=pl.when(row.is_between(70_000, 190_000)).then(row % late_values).otherwise(0).cast(pl.String),
        label=row % 2,
        prediction=1,
    )
    table.write_parquet("late.parquet", row_group_size=50_000)
    cells = counts_of(None, input="late.parquet", segments=["g"]).cells["g",]
    expected = table.group_by(pl.col("g").alias(key("g")), pl.col("label").cast(pl.String)).agg(
        rows=pl.len().cast(pl.Int64)
    )
    assert_frame_equal(cells.select(expected.columns), expected, check_row_order=False)


def test_many_columns_are_each_counted_as_if_alone():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({f"c{n}": rng.integers(0, 30, 5_000) for n in range(20)}).with_columns(label=1, prediction=1)
    counts = counts_of(table, segments=table.columns[:20])
    for name in table.columns[:20]:
        expected = {str(value): rows for value, rows in table[name].value_counts().rows()}
        assert dict(counts.cells[name,].select(key(name), "rows").rows()) == expected


def plan_for(sizes, segmentations):
    return choose_plan(segmentations, ["label"], {"label": 4} | {key(name): size for name, size in sizes.items()})


def test_small_segmentations_share_one_group_by():
    plan = plan_for({"a": 50, "b": 8, "c": 3}, [(), ("a",), ("b",), ("a", "b"), ("c",)])
    assert [set(grouping.columns) for grouping in plan.groupings] == [{"a", "b", "c"}]
    assert (plan.codes[key("a")], plan.slice_rows) == (pl.UInt8, None)


def test_many_columns_never_make_a_cell_per_row():
    sizes = {str(number): 10 for number in range(20)}
    plan = plan_for(sizes, [(), *((name,) for name in sizes)])
    assert max(len(grouping.columns) for grouping in plan.groupings) <= 4
    assert sum(len(grouping.serves) for grouping in plan.groupings) == 21


def test_segmenting_by_a_row_id_is_refused():
    table = pl.select(row=pl.int_range(1_100_000), label=1, prediction=1)
    with pytest.raises(InputError, match=r'"row".*1,000,000 segments.*derive'):
        counts_of(table, segments=["row"])


def test_too_many_classes_are_refused():
    table = pl.select(label=1, prediction=pl.int_range(5_000) / 5_000)
    with pytest.raises(InputError, match=r'"prediction" holds more than 1,000 classes.*columns\.score'):
        counts_of(table)


def test_a_rank_counts_the_thresholds_that_a_score_meets_in_its_own_precision():
    table = pl.DataFrame({"label": 1, "score": pl.Series([0.1, 0.7, 0.9, None], dtype=pl.Float32)})
    spec = count_spec(config_of(columns={"score": "score"}, score_threshold=0), date.today())
    cells = count(spec, table, statistics=by_rank(spec, [0.2, 0.7, 0.8])).counts.cells[()]
    assert cells.sort("rank").select("rank", "fault").rows() == [(None, "score"), (0, None), (2, None), (3, None)]
