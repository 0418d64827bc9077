"""`columns.count`: every figure equals that of the rows written out."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from segmentgate import InputError
from tests.support import gate, joined, measured, outcomes, value

pytestmark = pytest.mark.usefixtures("quick_judge")
COUNTED = {"columns": {"count": "n"}}
CELLS = outcomes(1, 1, 1, 1)


def expanded_rows(table):
    return table[np.repeat(np.arange(table.height), table["n"])].drop("n")


def random_table(seed, rows, most=9):
    random = np.random.default_rng(seed)
    label = random.integers(0, 2, rows)
    table = pl.DataFrame(
        {
            "label": pl.Series(label).scatter(2, None),
            "score": pl.Series((random.random(rows) + 0.3 * label) / 1.3).scatter(3, None),
            "old": random.random(rows).round(1),
            "w": random.choice([0, 0.5, 1, 7], rows),
            "g": random.choice(list("abc"), rows),
            "split": random.choice(["test", "test", "train"], rows),
            "n": random.integers(0, most, rows),
        }
    )
    return joined(table, table.head(1).with_columns(label=5, g=pl.lit("no rows"), split=pl.lit("test"), n=0))


def account(result):
    return result._assessment.rows, result._assessment.notices, result.verdict


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_every_figure_equals_that_of_the_rows_written_out(seed, weighted):
    table, columns = random_table(seed, 60), {"score": "score"} | ({"weight": "w"} if weighted else {})
    config = {
        "score_threshold": 0.5,
        "baseline": {"score": "old", "score_threshold": 0.5},
        "segments": ["g"],
        "filter": {"split": ["test"]},
        "max_invalid": 0.5,
        "max_unlabeled": 0.5,
        "evidence": {"decide_by": "interval", "min_support": 20, "allow": ["low_support"]},
        "checks": [
            {"metric": "recall", "at": {"top": 0.3}, "min": 0.7},
            {"metric": "roc_auc", "against": "highest", "min_ratio": 0.9},
            {"metric": "brier", "against": "baseline", "max_difference": 0},
            {"metric": "log_loss", "weighted": False, "max": 0.7},
        ],
    }
    counted = gate(table, columns=columns | {"count": "n"}, **config)
    plain = gate(expanded_rows(table), columns=columns, **config)
    assert account(counted) == account(plain)
    assert_frame_equal(counted.metrics, plain.metrics, rel_tol=1e-9)
    assert_frame_equal(counted.findings.drop("message"), plain.findings.drop("message"), rel_tol=1e-9)


@pytest.mark.parametrize("rows", [60_000, 300_000])
def test_many_scores_that_stand_for_many_rows_keep_a_threshold_exact(rows):
    table = random_table(1, rows, most=1000).drop_nulls()
    check = {"metric": "recall", "at": {"threshold": 0.61}, "min": 0.1}
    result = gate(table, columns={"count": "n", "score": "score"}, score_threshold=0.5, checks=[check])
    table = table.filter(pl.col("n") > 0)
    positives = table.filter(label=1)
    assert result.findings["value"][0] == positives.filter(pl.col("score") >= 0.61)["n"].sum() / positives["n"].sum()
    exact = roc_auc_score(table["label"], table["score"], sample_weight=table["n"])
    assert value(result, "roc_auc") == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("bad", [None, -1.0, 1.5, float("nan"), float("inf"), "<5", "many", ""])
def test_any_other_count_is_one_invalid_row(bad):
    table = CELLS.with_columns(n=pl.Series([10, 10, 10, bad], strict=False))
    with pytest.raises(InputError, match=r'1 of 31 rows is invalid.*"n" is not a whole number from 0 up'):
        gate(table, **COUNTED)


def test_huge_counts_are_exact_and_absurd_ones_refused():
    by_interval = {"evidence": {"decide_by": "interval"}}
    result = gate(
        CELLS.with_columns(n=pl.Series([6 * 10**14 + 1, 10**13, 2 * 10**14, 10**14])), **COUNTED, **by_interval
    )
    recall = measured(result, "recall")
    assert (result.verdict, recall["support"]) == ("passed", 8 * 10**14 + 1)
    assert 0.7499999 < recall["low"] < 0.75 < recall["high"] < 0.7500001
    assert result.metrics.select((pl.col("high") - pl.col("low")).max()).item() < 1e-5
    for absurd in (2**62, 1e300):
        with pytest.raises(InputError, match=r"`columns\.count`"):
            gate(CELLS.with_columns(n=absurd), **COUNTED)


@pytest.mark.parametrize("columns", [{"count": "n", "id": "id"}, {"count": "label"}])
def test_what_cannot_go_with_a_count(columns):
    with pytest.raises(InputError, match=r"columns\.count: "):
        gate(CELLS, columns=columns)


def test_a_csv_whose_filtered_rows_have_counts_too(project):
    project.write("t.csv", "label;prediction;split;n\n1;1;test;1 200\n1;0;test;30,0\n1;1;train;77\n1;7;test;0\n")
    project.configure(input="t.csv", filter={"split": ["test"]}, **COUNTED).command("run").expect(0)
    assert project.json()["rows"] == {"read": 1307, "filtered": 77, "invalid": 0, "unlabeled": 0, "counted": 1230}


def test_judge_reads_each_file_of_a_growing_table_once_and_pools_plain_runs(project):
    project.configure(input="days", window={"column": "day", "days": 1}, **COUNTED)
    for day, count in ((1, 100), (2, 10), (3, 1)):
        project.write(f"days/day=2027-01-0{day}/0.parquet", CELLS.with_columns(n=count))
        project.command("run", "--as-of", f"2027-01-0{day}", "-o", day).expect(0)
    assert [project.json("3/report.json")["rows"][kind] for kind in ("read", "counted")] == [444, 4]
    project.configure(outcomes(tp=5)).command("run", "-o", "plain").expect(0)
    project.command("judge", 2, 3, "plain").expect(0)
    assert [project.json()["rows"][kind] for kind in ("read", "filtered", "counted")] == [449, 400, 49]


def test_tune_and_discover_answer_as_for_the_rows_written_out(project):
    table, answers = random_table(3, 200, most=60).drop_nulls().drop("old", "w"), []
    table = table.with_columns(score=pl.col("score") - 0.3 * (pl.col("g") == "a"))
    for rows, columns in ((table, {"count": "n"}), (expanded_rows(table), {})):
        project.configure(rows, columns=columns | {"score": "score"}, score_threshold=0.5)
        for command in ("tune", "discover"):
            project.command(command).expect(0)
        tuned, found = (project.json(f"reports/{name}.json") for name in ("tune", "discover"))
        answers.append([tuned["passing"], tuned["rows"], [each["message"] for each in found["segments"]]])
    assert answers[0] == answers[1]
    assert answers[0][2]
