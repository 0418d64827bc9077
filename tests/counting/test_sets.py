"""A multilabel task, from every way of writing sets to the reports."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from segmentgate import InputError
from tests.support import gate, measured, value

pytestmark = pytest.mark.usefixtures("quick_judge")
TASK = {"task": "multilabel", "checks": [{"metric": "micro_f1", "min": 0.1}]}
CLASSES = ["art", "law", "sea"]
_RNG = np.random.default_rng(0)
_HELD = _RNG.random((120, 3)) < 0.4
_SCORES = (0.35 * _HELD + 0.65 * _RNG.random((120, 3))).astype(np.float32)
WIDE = pl.DataFrame(
    {"id": range(120), "g": ["x", "y", "z"] * 40}
    | {f"y_{name}": _HELD[:, place] for place, name in enumerate(CLASSES)}
    | {f"y_pred_{name}": (_SCORES[:, place] >= 0.5).astype(int) for place, name in enumerate(CLASSES)}
)
LISTS = WIDE.select(
    "id",
    "g",
    **{
        role: pl.concat_list(
            pl.when(pl.col(start + name) == 1).then(pl.lit(name)) for name in CLASSES
        ).list.drop_nulls()
        for role, start in (("label", "y_"), ("prediction", "y_pred_"))
    },
)
TEXT = LISTS.with_columns(pl.col("label", "prediction").list.join(" | "))
PATTERNS = {"label": "y_*", "prediction": "y_pred_*"}
SCORED = LISTS.drop("prediction").with_columns(
    probs=_SCORES, **{f"p_{name}": _SCORES[:, place] for place, name in enumerate(CLASSES)}
)


def of(table, **config):
    return gate(table, **TASK | {"segments": ["g"]} | config)


@pytest.mark.parametrize(
    ("table", "config"),
    [
        (LISTS.reverse().with_columns(pl.concat_list("label", "label").list.reverse()), {}),
        (LISTS.cast({"label": pl.List(pl.Categorical)}), {}),
        (LISTS.with_columns(pl.col("prediction").list.eval(pl.element().str.to_uppercase())), {}),
        (TEXT, {"label_separator": "|"}),
        (WIDE, {"columns": PATTERNS}),
        (SCORED, {"columns": {"scores": "p_*"}, "score_threshold": 0.5}),
        (SCORED, {"columns": {"scores": "probs"}, "class_order": CLASSES, "score_threshold": 0.5}),
        (SCORED, {"columns": {"scores": "p_*"}, "score_threshold": {"by": "g", "values": {"x": 0.5}, "default": 0.5}}),
        (LISTS.group_by("g", "label", "prediction").len(), {"columns": {"count": "len"}}),
        (LISTS.drop("label"), {"columns": {"id": "id"}, "labels": pl.concat([LISTS.select("id", "label")] * 2)}),
        (
            SCORED.drop("label"),
            {"columns": {"id": "id", "scores": "probs", "label": "y_*"}, "class_order": CLASSES}
            | {"score_threshold": 0.5, "labels": WIDE.drop("^y_pred.*$")},
        ),
        (
            pl.concat([LISTS, LISTS.with_columns(pl.col("label").list.reverse())]),
            {"columns": {"id": "id"}, "repeats": "drop"},
        ),
    ],
)
def test_every_shape_gives_the_same(table, config):
    assert_frame_equal(of(table, **config).metrics, of(LISTS).metrics)


@pytest.mark.parametrize(("table", "config"), [(TEXT, {"label_separator": "|"}), (WIDE, {"columns": PATTERNS})])
def test_files_and_pooled_runs_give_the_same(project, table, config):
    for name, part in (("a", table.head(50)), ("b", table.tail(70))):
        project.write(f"{name}.csv", part.write_csv(quote_style="never"))
        project.configure(input=f"{name}.csv", output=name, segments=["g"], **TASK, **config).command("run").expect(0)
    project.configure(segments=["g"], **TASK).command("judge", "a", "b").expect(0)
    expected = of(LISTS).metrics
    assert_frame_equal(pl.read_parquet("reports/metrics.parquet").select(expected.columns), expected)
    assert_frame_equal(of(["a.csv", "b.csv"], **config).metrics, expected)


def test_a_blank_cell_is_the_empty_set(project):
    project.write("t.csv", "label,prediction\n,\na,\na|,a\n\nNaN,a\n")
    project.configure(input="t.csv", label_separator="|", max_unlabeled=0.5, **TASK).command("run", "--report-only")
    report = project.json()
    assert (report["rows"]["counted"], report["rows"]["unlabeled"]) == (3, 1)
    whole = report["segments"][0]
    assert whole["matrix"] is None
    assert whole["classes"]["a"]["counts"] == {"tn": 1, "fp": 0, "fn": 1, "tp": 1}
    assert whole["classes"]["a"]["metrics"]["selection_rate"]["value"] == 0.5


def test_missing_sets_and_recoding():
    table = {
        "label": [["a", "A"], None, ["a", None], ["a", "?"], ["a"], ["b"]],
        "prediction": [["one"], ["a"], ["a"], ["a"], None, ["b"]],
    }
    config = TASK | {"recode": {"label": {"?": None}, "prediction": {"one": "a"}}, "max_unlabeled": 1, "max_invalid": 1}
    assert [measured(gate(table, **config), "accuracy")[name] for name in ("value", "support")] == [1, 2]
    assert value(gate(table, case_sensitive=True, **config), "recall", "A") == 0
    with pytest.raises(InputError, match="1 of 6 rows is invalid"):
        gate(table, **TASK)


def test_a_file_of_nulls_is_unlabeled(project):
    files = [project.write("a.parquet", LISTS), project.write("b.parquet", LISTS.with_columns(label=None))]
    assert measured(of(files, max_unlabeled=0.5), "accuracy") == measured(of(LISTS), "accuracy")


def test_checks_by_class_and_by_rows():
    checks = [
        {"metric": "recall", "classes": ["law", "typo"], "min": 0.1, "segments": ["overall"]},
        {"metric": "macro_f1", "min": 0.1, "weighted": False, "segments": ["overall"]},
    ]
    findings = of(LISTS.with_columns(w=pl.col("id") % 4), checks=checks, columns={"weight": "w"}).findings
    assert findings.filter(metric="recall").sort("class")["reason"].to_list() == [None, "missing"]
    by_rows, plain = findings.filter(metric="macro_f1").row(0, named=True), measured(of(LISTS), "macro_f1")
    assert (by_rows["value"], by_rows["low"]) == pytest.approx((plain["value"], plain["low"]))


@pytest.mark.parametrize("baseline", [{"column": "label"}, {"run": "earlier"}])
def test_a_drop_from_the_baseline_fails(project, baseline):
    perfect = LISTS.with_columns(prediction="label")
    project.configure(perfect, output="earlier", segments=["g"], **TASK).command("run").expect(0)
    checks = [
        {"metric": name, "against": "baseline", "min_difference": -0.01} for name in ("weighted_recall", "recall")
    ]
    checks += [{"metric": "macro_f1", "against": each, "min_ratio": 0.1} for each in ("overall", "highest")]
    project.configure(LISTS, task="multilabel", segments=["g"], baseline=baseline, checks=checks)
    printed = project.command("run").expect(1).stdout
    assert "false alarms" in printed
    assert "rows that have a class" in project.folder.joinpath("reports/summary.md").read_text()
    assert "Confusion matrices" not in project.folder.joinpath("reports/report.html").read_text()
    assert not [notice for notice in project.json()["notices"] if notice["doubt"]]


@pytest.mark.parametrize("own_table", [False, True])
def test_a_baseline_of_scores(own_table):
    old = LISTS.select("id", probs=_HELD.astype(float))
    baseline = {"input": old} if own_table else {"scores": "old", "score_threshold": 0.5}
    config = {"columns": {"id": "id", "scores": "probs"}, "class_order": CLASSES, "score_threshold": 0.5}
    result = of(SCORED.with_columns(old=old["probs"]), baseline=baseline, **config)
    assert_frame_equal(result.metrics, of(LISTS, baseline={"column": "label"}).metrics)


def test_lists_of_scores_are_numbered_from_0():
    table = {"label": [[0], [1, 2], [0]], "probs": [[0.5, 0.1, 0.2], [0.1, 0.9, 0.4], [0.9, None, 0.1]]}
    config = TASK | {"columns": {"scores": "probs"}, "score_threshold": 0.5}
    assert value(gate(table, max_invalid=0.5, **config), "micro_recall") == pytest.approx(2 / 3)
    with pytest.raises(InputError, match=r"`columns\.scores` has a null"):
        gate(table, **config)


def test_a_table_without_any_class_is_not_passed(project):
    table = pl.DataFrame({"label": [[]] * 40, "prediction": [[]] * 40, "g": ["x", "y"] * 20})
    checks = [*TASK["checks"], {"metric": "recall", "min": 0.1}]
    project.configure(table, task="multilabel", segments=["g"], checks=checks).command("run").expect(3)


def test_files_may_differ_in_how_they_write_sets(project):
    LISTS[:60].write_parquet("a.parquet")
    TEXT[60:].write_parquet("b.parquet")
    found = of(["a.parquet", "b.parquet"], label_separator="|")
    assert value(found, "accuracy") == value(of(LISTS), "accuracy")
    assert value(found, "accuracy") == value(of(LISTS, label_separator="|"), "accuracy")


def test_sets_of_the_classes_0_and_1_are_no_indicators():
    table = pl.DataFrame({"label": [[0], [1, 0], [0, 1], [1]] * 10, "prediction": [[0, 1]] * 40, "g": "x"})
    assert value(of(table), "accuracy") == 0.5


def test_votes_of_one_length_and_names_in_brackets_are_sets():
    votes = [[name, name, "[other]"] for name in CLASSES] * 10
    table = pl.DataFrame({"label": votes, "prediction": ["art|[other]"] * 30, "g": "x"})
    assert value(of(table, label_separator="|"), "accuracy") == pytest.approx(1 / 3)


def test_the_files_of_a_second_table_may_differ_in_their_types(project):
    files, config = ["a.parquet", "b.parquet"], {"columns": {"id": "id"}, "label_separator": "|"}
    TEXT[:60].write_parquet("a.parquet")
    TEXT[60:].cast({"label": pl.Categorical}).write_parquet("b.parquet")
    found = of(TEXT.drop("label"), labels={"input": files}, **config)
    assert value(found, "accuracy") == value(of(LISTS), "accuracy")
    LISTS[60:].write_parquet("b.parquet")
    with pytest.raises(InputError, match="as lists, and others as text"):
        of(TEXT.drop("label"), labels={"input": files}, **config)


def test_a_baselines_files_may_differ_in_their_lists_of_scores(project):
    SCORED[:60].write_parquet("a.parquet")
    SCORED[60:].cast({"probs": pl.List(pl.Float64)}).write_parquet("b.parquet")
    baseline = {"input": ["a.parquet", "b.parquet"], "scores": "probs", "score_threshold": 0.5}
    checks = [{"metric": "micro_f1", "against": "baseline", "min_difference": 0}]
    config = {"columns": {"id": "id", "scores": "probs"}, "class_order": CLASSES, "score_threshold": 0.5}
    result = of(SCORED, baseline=baseline, checks=checks, **config)
    assert result.findings["value"].to_list() == [0] * 4


@pytest.mark.parametrize("lacking", ["a.parquet", "b.parquet"])
def test_a_class_whose_columns_one_file_lacks_does_not_drop_out(project, lacking):
    for name in ("a.parquet", "b.parquet"):
        (WIDE.drop("y_sea", "y_pred_sea") if name == lacking else WIDE).write_parquet(name)
    with pytest.raises(InputError, match=f'_sea" is not in .*{lacking}'):
        of(["a.parquet", "b.parquet"], columns=PATTERNS)


def test_selections_without_labels():
    result = of(LISTS.drop("label"), labels="none", checks=[{"metric": "selection_rate", "min": 0.1}])
    assert value(result, "selection_rate", "art") == pytest.approx(WIDE["y_pred_art"].mean())


def test_discover_leaves_the_classes_columns_alone(project):
    broken = pl.concat([WIDE] * 5).with_columns(y_pred_sea=pl.col("y_pred_sea") * (pl.col("g") != "z"))
    project.configure(broken.drop("id"), columns=PATTERNS, **TASK)
    assert "g=z, class sea" in project.command("discover", "--metric", "recall").expect(0).stdout


@pytest.mark.parametrize(
    ("table", "config", "phrase"),
    [
        (TEXT, {}, "set `label_separator`"),
        (LISTS, {"task": "multiclass", "label_separator": "|", "checks": []}, "task: multilabel"),
        (LISTS, {"task": "multiclass"}, "micro_f1 is for a multilabel task"),
        (LISTS, {"checks": [{"metric": "mcc", "min": 0}]}, "mcc is for a binary task"),
        (LISTS, {"checks": [{"metric": "roc_auc", "min": 0}]}, "roc_auc is for a binary task"),
        (LISTS, {"columns": {"label": "t_*"}}, "matches no column"),
        (LISTS.with_columns(label=_HELD.astype(int)), {}, "lists of 0 and 1"),
        (LISTS.with_columns(label=_HELD.astype(int)[:, :2]), {}, "lists of 0 and 1"),
        (
            LISTS.with_columns(label=pl.Series([[], [-1, 0, 1], *_HELD[2:].astype(int).tolist()])),
            {},
            "lists of 0 and 1",
        ),
        (LISTS.with_columns(label=np.where(_HELD, 1, -1)), {}, "lists of one length"),
        (LISTS.with_columns(label=pl.Series(np.where(_HELD, "yes", "no").tolist())), {}, "lists of one length"),
        (LISTS.with_columns(label=pl.concat_list(pl.col("id") % 7, -1, -1)), {}, "padded"),
        (TEXT.with_columns(label=pl.lit("0, 1, 0")), {"label_separator": ","}, "lists of one length"),
        *(
            (TEXT.with_columns(label=pl.lit(printed)), {"label_separator": ","}, "printed lists")
            for printed in ("[]", "{}", "['art', 'law']", '["art"]', "[0, 1, 0]", "[0. 1. 0.]")
        ),
        (
            WIDE.drop("^y_pred.*$"),
            {"columns": {"label": "y_*", "scores": "y_*"}, "score_threshold": 0.5},
            "both the label",
        ),
        (WIDE.drop("y_sea"), {"columns": PATTERNS}, "has no column of the label"),
        (WIDE.with_columns(y_pred_art=0.3), {"columns": PATTERNS}, "holds 0 or 1"),
        (SCORED.drop("p_sea"), {"columns": {"scores": "p_*"}, "score_threshold": 0.5}, "has no score"),
        (SCORED, {"columns": {"scores": "p_*"}}, "score_threshold"),
        (LISTS, {"columns": {"id": "id"}, "labels": {"input": "t.csv", "absent": "a"}}, "has a set"),
    ],
)
def test_what_cannot_work_is_refused(table, config, phrase):
    with pytest.raises(InputError, match=phrase):
        of(table, **config)
