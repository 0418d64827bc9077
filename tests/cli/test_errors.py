"""`segmentgate errors`, and the command for it that a failed finding shows."""

import html
import json
import re
import shlex
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.support import outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
ROWS = 600
ODD = 'it\'s $(a) "b"; `c` <b>[d](e)'
SCORED = {"columns": {"score": "score"}, "score_threshold": 0.5}
STRICT = [{"metric": "recall", "min": 0.99}]


def table():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, ROWS)
    score = (0.3 * label + 0.7 * rng.random(ROWS)).round(6)
    topic = rng.choice(["a", "b", "c"], ROWS)
    chances = rng.dirichlet(np.ones(3), ROWS)
    return pl.DataFrame(
        {
            "id": range(ROWS),
            "g": pl.Series(rng.choice(["x", ODD, ""], ROWS)).replace("", None),
            "age": rng.integers(18, 80, ROWS),
            "day": [date(2026, 3, 1) + timedelta(int(days)) for days in rng.integers(0, 4, ROWS)],
            "label": label,
            "score": score,
            "prediction": (score >= 0.5).astype(int),
            "old": np.where(rng.random(ROWS) < 0.8, label, 1 - label),
            "n": rng.integers(0, 4, ROWS),
            "topic": topic,
            "guess": np.where(rng.random(ROWS) < 0.7, topic, "A"),
            **{f"p_{name}": chances[:, place] for place, name in enumerate("abc")},
            "tags": [[name for name in "abc" if rng.random() < 0.5] for _ in range(ROWS)],
            "meta": [{"k": [number]} for number in range(ROWS)],
        }
    )


TABLE = table()
MISSED = TABLE.filter(label=1, prediction=0)


def written(project, *flags):
    (project.folder / "out.parquet").unlink(missing_ok=True)
    done = project.command("errors", "--to", "out.parquet", *flags)
    assert done.code == 0, done.stderr
    return pl.read_parquet(project.folder / "out.parquet")


def commands(text):
    return re.findall(r"segmentgate errors .* --to [\w.-]+", text)


CASES = {
    "plain": {},
    "filter and window": {"filter": {"old": [1]}, "window": {"column": "day", "days": 2}},
    "bins, crossed": {"derive": {"band": {"column": "age", "bins": [50]}}, "segments": [["band", "old"]]},
    "counts": {"columns": {"count": "n"}},
    "weights, some of 0": {"columns": {"weight": "n"}},
    "thresholds by segment": SCORED | {"score_threshold": {"by": "g", "values": {"x": 0.7}, "default": 0.4}},
    "a join": {"columns": {"id": "id"}, "labels": {"input": "labels.csv"}, "max_unlabeled": 0.5, "segments": ["by"]},
    "classes": {"task": "multiclass", "columns": {"label": "topic", "prediction": "guess"}, "segments": []},
    "scores of classes": {"task": "multiclass", "columns": {"label": "topic", "scores": "p_*"}, "segments": []},
    "sets": {"task": "multilabel", "columns": {"label": "tags", "scores": "p_*"}, "score_threshold": 0.3}
    | {"segments": []},
}


@pytest.mark.parametrize("case", CASES)
def test_the_printed_command_writes_as_many_rows_as_the_finding_counts(project, case):
    project.write("labels.csv", TABLE.head(500).select("id", label=1 - pl.col("old"), by=pl.col("n") % 2).write_csv())
    config = {"segments": ["g"], "checks": [*STRICT, {"metric": "precision", "min": 0.99}]} | CASES[case]
    run = project.configure(TABLE, **config).command("run", "--as-of", "2026-03-02")
    assert run.code == 1, run.stderr
    failed = [each for each in project.json()["findings"] if each["status"] == "failed"]
    counts = (re.search(r"(\d+) of (\d+)", each["message"]).groups() for each in failed)
    expected = sorted(int(whole) - int(part) for part, whole in counts)
    on_page = commands(html.unescape((project.folder / "reports/report.html").read_text("utf-8")))
    in_summary = commands((project.folder / "reports/summary.md").read_text("utf-8"))
    assert in_summary == on_page[:10]
    assert commands(run.stdout) == on_page[:5]
    found = []
    for command in on_page:
        done = json.loads(project.command(*shlex.split(command)[1:], "--json").stdout)
        rows = pl.read_csv(done["path"])
        found.append(rows["n"].sum() if case == "counts" else rows.height)
        assert done["rows"] == found[-1]
    assert sorted(found) == expected


def test_the_command_has_the_runs_flags_and_a_limit_that_takes_every_row(project):
    project.write("my table.parquet", pl.DataFrame(outcomes(tp=50, fn=1_200, tn=20, g="a")).rename({"label": "y"}))
    run = project.command("run", "my table.parquet", "--label", "y", "--segment", "g", "--min", "recall=0.5")
    words = shlex.split(commands(run.stdout)[0])
    assert words[words.index("--as-of") + 1] == project.json()["run"]["as_of"]
    assert "1,200 rows missed" in project.command(*words[1:]).stdout
    assert pl.read_csv(words[-1]).height == 1_200
    assert not commands(project.command("judge", "reports", "-o", "again").stdout)


def test_a_candidates_command_names_its_own_column(project):
    project.configure(TABLE, checks=STRICT).command("compare", "--prediction", "prediction", "--prediction", "old")
    (command,) = commands((project.folder / "reports/old/summary.md").read_text("utf-8"))
    assert written(project, *shlex.split(command)[2:-2]).equals(TABLE.filter(label=1, old=0))


@pytest.mark.parametrize(
    "check",
    [{"metric": "roc_auc"}, {"metric": "recall", "at": {"fpr": 0.1}}, {"metric": "recall", "weighted": False}],
)
def test_no_command_is_shown_that_would_give_other_rows(project, check):
    project.configure(
        TABLE, columns={"score": "score", "weight": "n"}, score_threshold=0.5, checks=[check | {"min": 1}]
    )
    run = project.command("run")
    assert run.code == 1
    assert not commands(run.stdout)


def test_every_column_is_kept_and_the_most_confident_come_first(project):
    project.configure(TABLE, **SCORED)
    assert written(project, "--kind", "fn", "--limit", "7").equals(MISSED.sort("score").head(7))
    wrong = TABLE.filter(pl.col("label") != pl.col("prediction"))
    assert written(project).equals(wrong.sort((pl.col("score") - 0.5).abs(), descending=True))
    assert written(project, "--class", "0", "--kind", "fp").equals(MISSED.sort("score"))
    for null in ("g=", "g=(null)"):
        assert written(project, "--kind", "fn", "--segment", null)["g"].to_list() == [None] * MISSED["g"].null_count()


def test_a_score_of_the_negative_class_is_most_confident_where_it_is_highest(project):
    project.configure(TABLE.with_columns(score=1 - pl.col("score")), **SCORED, score_means="negative")
    assert written(project, "--kind", "fn")["id"].equals(MISSED.sort("score")["id"])


def test_scores_of_classes_order_the_rows(project):
    project.configure(TABLE, **CASES["scores of classes"])
    assert written(project).select(pl.max_horizontal("^p_.$")).to_series().is_sorted(descending=True)
    project.configure(**CASES["sets"])
    missed = TABLE.filter(pl.col("tags").list.contains("b"), pl.col("p_b") < 0.3)
    assert written(project, "--class", "B", "--kind", "fn").equals(missed.sort("p_b"))


def test_lost_rows_were_right_under_the_baseline(project):
    project.configure(TABLE, baseline={"column": "old"})
    assert written(project, "--kind", "lost").equals(
        TABLE.filter(pl.col("prediction") != pl.col("old"), label=pl.col("old"))
    )


def test_a_join_carries_nested_columns_and_copies_need_not_agree_in_them(project):
    project.write("frauds.csv", TABLE.filter(label=1).select("id").write_csv())
    copies = pl.concat([TABLE, TABLE.with_columns(age=-pl.col("age"))]).drop("label")
    labels = {"input": "frauds.csv", "present": "1", "absent": "0"}
    project.configure(copies, columns={"id": "id"}, repeats="drop", labels=labels)
    rows = written(project, "--kind", "fn").sort("id")
    assert rows.drop("label", "age").equals(MISSED.drop("label", "age"))
    assert set(rows["label"]) == {"1"}


def test_files_may_differ_in_their_columns(project):
    project.write("in/a.parquet", TABLE.head(300).with_columns(extra=1))
    project.write("in/b.parquet", TABLE.tail(300).with_columns(pl.col("id").cast(pl.String), meta=None))
    done = project.configure(input="in", **SCORED).command("errors", "--kind", "fn", "--limit", 20, "--to", "a.parquet")
    assert pl.read_parquet("a.parquet")["id"].equals(MISSED.sort("score")["id"].head(20).cast(pl.String))
    assert f"--limit {MISSED.height}" in done.stdout
    assert "extra" in done.stdout


def test_text_from_a_csv_is_written_as_it_was_and_never_as_a_formula(project):
    project.write("t.csv", "Label,prediction,code,note,gain\n1,0,007,=1+1,-2.5\n1,1,008,b,1\n0,,009,c,1\n")
    assert project.command("errors", "t.csv", "--to", "out.csv").code == 0
    lines = (project.folder / "out.csv").read_text("utf-8-sig").splitlines()
    assert lines == ["Label,prediction,code,note,gain", "1,0,007,'=1+1,-2.5"]


def test_without_a_wrong_row_the_file_has_the_columns(project):
    project.configure(TABLE.with_columns(prediction="label"))
    assert written(project).equals(TABLE.clear())


@pytest.mark.parametrize(
    ("flags", "config", "cause"),
    [
        (["--segment", "g=X"], {}, "g=X has no rows. The nearest that has is g=x."),
        (["--segment", "gg=x"], {}, '"gg" is not in'),
        (["--segment", "g"], {}, "needs a name, an equals sign"),
        (["--kind", "tp"], {}, "Choose fn, fp or lost"),
        (["--kind", "lost"], {}, "baseline.column"),
        (["--limit", "0"], {}, "from 1 up"),
        (["--class", "d"], CASES["classes"], 'no row has the class "d"'),
        (["--no-labels"], {"checks": []}, "no labels"),
        (["--label", "topic"], {}, "a binary task has one class besides"),
        (["--as-of", "2026-04-01"], {"window": {"column": "day", "days": 1}}, "no rows among those kept by `window`"),
        (["--to", "table.parquet"], {}, "never written over"),
        (["--to", "reports/out.csv"], {}, "output folder"),
        (["--to", "nights/out.csv"], {"history": "nights"}, "history"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(project, flags, config, cause):
    done = project.configure(TABLE, **config).command("errors", *flags, *() if "--to" in flags else ("--to", "out.csv"))
    assert done.code == 2
    assert cause in done.stderr
    assert sorted(path.name for path in project.folder.iterdir()) == ["config.yaml", "table.parquet"]
