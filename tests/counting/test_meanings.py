from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import log_loss, roc_auc_score

from segmentgate import InputError
from segmentgate.runs import Run
from tests.support import finding, gate, measured, value

ANY = {"task": "multiclass", "checks": [{"metric": "accuracy", "min": 0}]}


def notices(result):
    return {notice.code: notice.message for notice in result._assessment.notices}


def scored(rows=400, dtype=pl.Float64):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, rows)
    chances = ((rng.random(rows) + labels * 0.3) / 1.3 * (64 if rows < 1000 else 2**20)).round()
    return pl.DataFrame({"label": labels, "p": pl.Series(chances / (64 if rows < 1000 else 2**20), dtype=dtype)})


class TestRecode:
    def test_each_value_is_recoded_once_and_a_columns_own_entry_wins(self):
        table = {"label": ["1.0", "0", "NA", "x"], "prediction": [0, 1, 1, 2], "s": [0.9, 0.2, 0.5, 0.4]}
        recode = {"label": {"na": None, "x": 1, "gone": 0}, "both": {2: 1, "x": 0}, "prediction": {0: 1, 1: 0}}
        result = gate(table, recode=recode, max_unlabeled=1, columns={"score": "s"})
        assert (value(result, "accuracy"), result._assessment.rows.unlabeled) == (1, 1)
        assert value(result, "brier") == pytest.approx((0.01 + 0.04 + 0.36) / 3)
        unused = [each.message for each in result._assessment.notices if each.code == "unused_recode"]
        assert [message.split('"')[1] for message in unused] == ["gone", "x"]

    def test_a_joins_classes_are_not_recoded(self):
        labels = {"input": pl.DataFrame({"id": [1], "label": [0]}), "absent": 0}
        table = {"id": [1, 2], "prediction": [1, 0]}
        assert value(gate(table, labels=labels, columns={"id": "id"}, recode={"label": {0: 1}}), "accuracy") == 1

    @pytest.mark.parametrize(
        ("config", "phrase"),
        [
            ({"recode": {"label": {"1": 0, "true": 1}}}, "one value"),
            ({"recode": {"prediction": {1: 0}}, "baseline": {"column": "s"}}, "recode.baseline"),
            ({"recode": {"prediction": {1: 0}}, "columns": {"score": "s"}, "score_threshold": 1}, "nothing is recoded"),
            ({"score_means": "negative"}, "no score"),
            ({"score_means": "predicted", "columns": {"score": "s"}, "score_threshold": 1}, "takes no threshold"),
            ({"timezone": "Europe/Berln"}, "Europe/Berlin"),
            ({"columns": {"score": "s"}, "score_threshold": {"by": "s", "values": {2: 1}}}, 'none for "1"'),
            ({"columns": {"score": "s"}, "score_threshold": {"by": "s", "value": {}}}, r"score_threshold: unknown key"),
        ],
    )
    def test_mistakes(self, config, phrase):
        with pytest.raises(InputError, match=phrase):
            gate({"label": [1], "prediction": [1], "s": [1]}, **config)


def test_letter_case_may_tell_classes_apart():
    table = {"label": list("aAaA"), "prediction": list("aAAA")}
    result = gate(table, case_sensitive=True, **ANY)
    assert (value(result, "recall", "a"), value(result, "recall", "A")) == (0.5, 1)
    assert "merged_classes" not in notices(result)
    assert value(gate(table, case_sensitive=True, positive="a"), "recall") == 0.5


@pytest.mark.parametrize(("rows", "dtype"), [(400, pl.Float64), (400, pl.Float32), (300_000, pl.Float64)])
def test_the_other_classes_score_gives_the_same_figures(rows, dtype):
    table = scored(rows, dtype).with_columns(q=1 - pl.col("p"))
    points = [{"fpr": 0.2}, {"recall": 0.9}, {"threshold": 0.5}]
    checks = [{"metric": "recall", "min": 0, "at": point} for point in points]
    plain = gate(table, columns={"score": "p"}, score_threshold=0.5 + 2**-22)
    turned = gate(table, columns={"score": "q"}, score_threshold=0.5, score_means="negative", checks=checks)
    assert_frame_equal(*(each.metrics.select("metric", "value") for each in (turned, plain)), abs_tol=1e-4)
    for found in turned.findings.to_dicts():
        assert found["value"] == pytest.approx((table.filter(label=1)["q"] < found["threshold"]).mean())


def test_tiny_scores_of_the_other_class_keep_their_order():
    table = {"label": [1, 0], "s": [1e-30, 2e-30]}
    assert value(gate(table, columns={"score": "s"}, score_threshold=1, score_means="negative"), "roc_auc") == 1


def test_tune_speaks_in_the_users_scores(project):
    checks = [{"metric": "recall", "min": 0.7}, {"metric": "precision", "min": 0.6}]
    config = {"columns": {"score": "q"}, "score_means": "negative", "checks": checks}
    table = scored().with_columns(q=1 - pl.col("p"))
    project.configure(table, **config).command("tune").expect(0)
    (passing,) = project.json("reports/tune.json")["passing"]
    start, end = list(passing.values())[:2]
    verdicts = [gate(table, score_threshold=at, **config).verdict for at in (start - 1 / 64, start, end, end + 1 / 64)]
    assert verdicts == ["failed", "passed", "passed", "failed"]


def test_a_confidence_becomes_the_chance_of_positive():
    table = scored().with_columns(
        prediction=pl.col("p") > 0.6, s=pl.when(pl.col("p") > 0.6).then("p").otherwise(1 - pl.col("p"))
    )
    baseline = {"score": "p", "score_threshold": 0.5, "score_means": "positive"}
    result = gate(table, columns={"score": "s"}, score_means="predicted", baseline=baseline)
    area = measured(result, "roc_auc")
    assert area["value"] == area["baseline"] == pytest.approx(roc_auc_score(table["label"], table["p"]))
    assert value(result, "log_loss") == pytest.approx(log_loss(table["label"], table["p"]))
    assert "score_disagrees" in notices(gate(table, columns={"score": "s"}))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String, pl.Categorical])
def test_each_value_has_its_own_threshold_in_the_scores_precision(dtype):
    table = pl.DataFrame({"label": 1, "s": pl.Series([0.7, 0.7, 0.7, 0.9], dtype=pl.Float32), "g": [1, 2, None, None]})
    table = table.cast({"g": pl.String if dtype == pl.Categorical else dtype}).cast({"g": dtype})
    threshold = {"by": "g", "values": {1: 0.7, 3: 0.1}, "default": 0.8}
    result = gate(table, columns={"score": "s"}, score_threshold=threshold)
    assert finding(result)["value"] == 0.5
    assert '"3"' in notices(result)["unused_threshold"]


@pytest.mark.parametrize(
    ("times", "kept"),
    [
        ([datetime(2026, 3, 2, 2), datetime(2026, 3, 2, 6)], 1),
        ([datetime(2026, 3, 3, 4, tzinfo=UTC), datetime(2026, 3, 2, 6, tzinfo=UTC)], 2),
        (["2026-03-02", "2026-03-02 00:00:00", "2026-03-02T01:00:00-05:00"], 2),
        ([date(2026, 3, 2), date(2026, 3, 3)], 1),
    ],
)
def test_days_begin_in_the_zone_and_dates_stay(times, kept):
    config = {"timezone": "America/New_York", "window": {"column": "at", "days": 1}}
    result = gate({"label": 1, "prediction": 1, "at": times}, datetime(2026, 3, 3, 1, tzinfo=UTC), **config)
    assert result._assessment.rows.counted == kept


def test_today_is_the_zones():
    run = Run("r", "2026-03-02T23:30:00+00:00", date(2026, 3, 2), is_today=True)
    assert run.in_zone("Europe/Berlin").as_of == date(2026, 3, 3)
    assert Run.start(as_of=date(2026, 3, 2)).in_zone("Pacific/Kiritimati").as_of == date(2026, 3, 2)


def test_judge_keeps_the_meanings_and_a_baseline_run_may_answer_in_its_own_way(project):
    table = scored().with_columns(q=1 - pl.col("p"), prediction=pl.when(pl.col("p") >= 0.5).then(-1).otherwise(1))
    old = {"columns": {"score": "q"}, "score_means": "negative", "recode": {"prediction": {-1: 1, 1: 0}}}
    project.configure(table, stored_scores="exact", **old).command("run", "-o", "old").expect(0)
    checks = [{"metric": "recall", "at": {"fpr": 0.2}, "against": "baseline", "min_difference": 0, "max_difference": 0}]
    project.configure(table.reverse(), columns={"score": "p"}, score_threshold=0.5, checks=checks)
    project.command("run", "--baseline", "old", "-o", "new").expect(0)
    project.configure(table, recode={"label": {0: 1, 1: 0}}, columns={"score": "p"}, score_threshold=0.5)
    project.command("run", "--baseline", "old").expect(2, "recode.label")
    Path("config.yaml").unlink()
    project.command("judge", "old", "--min", "roc_auc=0.7").expect(0)
