"""`other_answers: wrong`: what is no class of the labels is a miss, forms no class, and is not stored at length."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_score

from segmentgate import InputError
from tests.support import gate, value

pytestmark = pytest.mark.usefixtures("quick_judge")

ROWS, CLASSES = 6_000, ["billing", "login", "refund"]
_random = np.random.default_rng(3)
LABEL = _random.choice(CLASSES, ROWS)
GUESS = np.where(_random.random(ROWS) < 0.8, LABEL, _random.choice(CLASSES, ROWS))
ESSAYS = np.array(
    [f"Customer {row} of Elm Street writes about several things at once, and I am unsure." for row in range(ROWS)]
)
INDEX = np.arange(ROWS)
ANSWER = np.select([INDEX % 4 == 0, INDEX % 20 == 1], [ESSAYS, np.full(ROWS, "I cannot say")], GUESS)
TABLE = pl.DataFrame({"label": LABEL, "prediction": ANSWER, "old": GUESS, "g": INDEX % 3, "user": INDEX // 7})
WRONG = {"task": "multiclass", "other_answers": "wrong", "checks": [{"metric": "macro_f1", "min": 0.5}]}


def macro_f1(table):
    return f1_score(table["label"], table["prediction"], labels=table["label"].unique(), average="macro")


def stored_text(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return "".join(
        pl.read_parquet(path).write_json() if path.suffix == ".parquet" else path.read_text() for path in files
    )


def overall(project, folder, metric):
    return pl.read_parquet(project.folder / folder / "metrics.parquet").filter(metric=metric, segment="{}")["value"][0]


@pytest.mark.parametrize("columns", [{}, {"cluster": "user"}])
def test_more_free_text_than_there_may_be_classes(columns):
    result = gate(TABLE, segments=["g"], columns=columns, **WRONG)
    assert value(result, "accuracy") == pytest.approx(accuracy_score(LABEL, ANSWER))
    assert value(result, "macro_f1", g="1") == pytest.approx(macro_f1(TABLE.filter(g=1)))
    assert value(result, "macro_precision") == pytest.approx(
        precision_score(LABEL, ANSWER, labels=CLASSES, average="macro")
    )
    assert sorted(result.metrics["class"].drop_nulls().unique()) == CLASSES


def test_the_limit_on_classes_names_the_key():
    with pytest.raises(InputError, match="other_answers: wrong"):
        gate(TABLE, task="multiclass")


@pytest.mark.parametrize("config", [{"task": "binary"}, {"task": "multilabel"}, {"labels": "none", "checks": []}])
def test_it_needs_the_labels_of_a_multiclass_task(config):
    with pytest.raises(InputError, match="other_answers"):
        gate(TABLE, **WRONG | config)


def test_a_label_cannot_make_the_other_answers_right():
    with pytest.raises(InputError, match="stands for what is no class"):
        gate(TABLE.with_columns(pl.col("label").replace("login", "(no class)")), **WRONG)


def test_a_model_that_only_refuses_does_not_pass_on_a_ceiling():
    checks = [{"metric": "fpr", "max": 0.1}]
    assert gate(TABLE.with_columns(prediction=ESSAYS), **WRONG | {"checks": checks}).verdict == "inconclusive"


@pytest.mark.parametrize("other_answers", [{"other_answers": "wrong"}, {}])
@pytest.mark.parametrize(
    "check", [{"metric": "precision", "min": 0.7, "classes": CLASSES}, {"metric": "weighted_precision", "min": 0.7}]
)
def test_a_segment_of_mostly_refusals_does_not_pass_on_precision_alone(check, other_answers):
    def judged(tenths, *more, **config):
        table = TABLE.with_columns(prediction=np.where((INDEX % 3 == 1) & (tenths > INDEX % 10), "No.", GUESS))
        return gate(table, task="multiclass", segments=["g"], checks=[check, *more], **other_answers, **config)

    assert judged(5).verdict == "passed"
    assert judged(8, {"metric": "accuracy", "min": 0.5, "segments": ["overall"]}).verdict == "inconclusive"
    assert judged(8, accept=[{"doubt": "unanswered_rows", "where": {"g": 1}}]).verdict == "passed"
    assert judged(8, {"metric": "accuracy", "min": 0.1}).verdict == "passed"


def test_a_baseline_column_is_read_alike():
    checks = [{"metric": "macro_f1", "against": "baseline", "min_difference": -0.01}]
    config = {"columns": {"prediction": "old"}, "baseline": {"column": "prediction"}, "checks": checks}
    found = gate(TABLE, **WRONG | config).findings["value"].item()
    assert abs(found) == pytest.approx(f1_score(LABEL, GUESS, average="macro") - macro_f1(TABLE))


def test_no_free_text_is_stored_and_judge_gives_the_same(project):
    project.configure(TABLE, segments=["g"], **WRONG).command("run").expect(0)
    assert "Elm Street" not in stored_text(project.folder / "reports")
    (notice,) = (each["message"] for each in project.json()["notices"] if each["code"] == "stray_answers")
    assert "1,800 rows (30%)" in notice
    assert '"I cannot say" (5%)' in notice
    project.write("floor.yaml", "checks: [{metric: accuracy, min: 0.5}]")
    project.command("judge", "reports", "-c", "floor.yaml", "-o", "again").expect(0)
    assert overall(project, "again", "macro_f1") == pytest.approx(macro_f1(TABLE))


def test_judge_applies_it_to_a_run_without_and_never_takes_it_away(project):
    few = TABLE.head(200)
    project.configure(few, task="multiclass").command("run", "--report-only", "-o", "plain").expect(0)
    assert overall(project, "plain", "macro_f1") == pytest.approx(
        f1_score(few["label"], few["prediction"], average="macro")
    )
    assert "stray_answers" in [each["code"] for each in project.json("plain/report.json")["notices"]]
    project.configure(**WRONG).command("judge", "plain", "-o", "again").expect(0)
    assert overall(project, "again", "macro_f1") == pytest.approx(macro_f1(few))
    assert "Elm Street" not in stored_text(project.folder / "again")
    project.configure(task="multiclass").command("run", "--baseline", "again").expect(2, "`other_answers` is not set")


def test_a_class_that_one_days_labels_lack_is_a_class_when_pooled(project):
    days = TABLE.head(3_000).filter(pl.col("label") != "login"), TABLE.tail(3_000)
    for name, day in zip("ab", days, strict=True):
        project.write(f"{name}.parquet", day)
        project.configure(**WRONG).command("run", f"{name}.parquet", "-o", name).expect(0)
    project.command("judge", "a", "b", "-o", "both").expect(0)
    assert overall(project, "both", "macro_f1") == pytest.approx(macro_f1(pl.concat(days)))
    project.command("run", "b.parquet", "--baseline", "a").expect(0)
    earlier = project.json()["segments"][0]["metrics"]["macro_f1"]["baseline"]
    assert earlier == pytest.approx(macro_f1(days[0]))
