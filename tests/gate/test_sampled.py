"""`sampled_by` in the gate: what it refuses, what it doubts, what it reports, and stored runs."""

import json

import numpy as np
import polars as pl
import pytest

from segmentgate.errors import InputError
from tests.metrics.test_sampled import BY_QUEUE, REVIEWED, audit, population, unlabeled
from tests.support import finding, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

SCORED = {"columns": {"score": "s"}, "score_threshold": 0.5}


def floor(least, metric="recall"):
    return {"checks": [{"metric": metric, "min": least}]}


def doubts(result):
    return {notice["code"] for notice in result.notices if notice["doubt"]}


def scored(seed=0, rows=60_000):
    rng = np.random.default_rng(seed)
    score = 1 / (1 + np.exp(5 - 3 * rng.normal(size=rows)))
    columns = {"s": score, "truth": (rng.random(rows) < score).astype(int), "draw": rng.random(rows)}
    return pl.DataFrame(columns | {"amount": rng.lognormal(size=rows), "g": rng.choice(["a", "b"], rows)})


def labelling(table, rate):
    return table.with_columns(label=pl.when(pl.col("draw") < rate).then("truth"))


FLAGGED = pl.col("s") >= 0.5
AT_RANDOM = pl.when(FLAGGED).then(0.8).otherwise(0.1)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"sampled_by": ["region"]}, "region"),
        ({"sampled_by": ["label"]}, "is the label"),
        ({"sampled_by": ["y"], "derive": {"y": {"column": "label", "bins": [0.5]}}}, "is made from the label"),
        ({"sampled_by": ["queue", "queue"]}, "twice"),
        ({"sampled_by": ["id"], "columns": {"id": "id"}}, "is the id"),
        ({"sampled_by": ["amount"]}, "6,000 strata"),
        (REVIEWED | {"columns": {"cluster": "g"}}, "`columns.cluster`"),
        (REVIEWED | {"task": "multilabel"}, "`task: multilabel`"),
        (REVIEWED | {"labels": "none"}, "`labels: none`"),
        (REVIEWED | {"columns": {"score": "amount"}} | floor(0.5, "roc_auc"), "roc_auc has no honest"),
        (
            REVIEWED | {"columns": {"score": "amount"}, "checks": [{"metric": "recall", "at": {"fpr": 0.1}, "min": 0}]},
            "`at`",
        ),
        (REVIEWED | {"max_unlabeled": 0.5}, "past `max_unlabeled`"),
        ({}, r"`sampled_by: \[prediction\]`"),
    ],
)
def test_what_has_no_honest_answer_is_refused(config, words):
    with pytest.raises(InputError, match=words):
        gate(population(), **config)


def test_lists_may_be_segments_and_not_strata():
    table = population().with_columns(tags=pl.concat_list("g", pl.lit("any")))
    result = gate(table, segments=["tags"], **BY_QUEUE)
    assert finding(result, tags="any")["value"] == pytest.approx(finding(gate(table, **BY_QUEUE))["value"])
    assert not doubts(result)
    with pytest.raises(InputError, match="a single value is needed"):
        gate(table, segments=["tags"], sampled_by=["tags"])


@pytest.mark.parametrize("command", ["tune", "discover"])
def test_commands_that_would_take_the_sample_for_all_refuse_it(project, command):
    project.configure(labelling(scored(rows=500), 0.5), **SCORED, **REVIEWED).command(command).expect(2, "`sampled_by`")


def test_the_report_names_the_strata_and_the_one_that_holds_a_finding_open():
    appeals = joined(outcomes(fn=10, tn=90, queue="appeal"), unlabeled(unflagged=100, queue="appeal"))
    result = gate(joined(audit(990, queue="audit"), appeals), **floor(0.9), **BY_QUEUE)
    thinnest = {"prediction": "0", "queue": "audit"}
    assert [tuple(each.values()) for each in result.report["strata"]] == [
        (thinnest, 99_000, 990),
        ({"prediction": "0", "queue": "appeal"}, 200, 100),
        ({"prediction": "1", "queue": "audit"}, 1_000, 1_000),
    ]
    (found,) = result.report["findings"]
    assert (found["reason"], found["open_stratum"]) == ("uncertain", thinnest)
    assert "prediction=0, queue=audit holds it open, with 990 of 99,000 rows labelled" in found["message"]


def test_precision_is_held_open_by_the_flagged_rows_alone():
    table = joined(outcomes(tp=80, fp=20, tn=10), unlabeled(flagged=900, unflagged=50_000))
    found = finding(gate(table, **floor(0.75, "precision"), **REVIEWED))
    assert json.loads(found["open_stratum"]) == {"prediction": "1"}
    assert 150 < found["more_rows"] < 250


@pytest.mark.parametrize(("labelled", "missed", "least"), [(990, 0, 0.9), (0, 0, 0.9), (990, 1, 0.8), (990, 5, 0.7)])
def test_so_many_more_rows_settle_it_and_far_fewer_do_not(labelled, missed, least):
    def after(more):
        rows = labelled + round(more)
        return finding(gate(audit(rows, round(missed * rows / 990)), **floor(least), **REVIEWED))

    more = after(0)["more_rows"]
    assert [after(more * share)["reason"] for share in (0.6, 1.2)] == ["uncertain", None]


def test_no_rows_are_promised_where_all_would_not_be_enough():
    found = finding(gate(joined(outcomes(tp=20, fn=1, tn=99), unlabeled(unflagged=100)), **floor(0.88), **REVIEWED))
    assert found["more_rows"] is None
    assert "Labels alone may not settle it" in found["message"]


def test_a_selection_rate_asks_for_no_label():
    found = finding(gate(audit(990), checks=[{"metric": "selection_rate", "max": 0.0101}], **REVIEWED))
    assert (found["reason"], found["more_rows"], found["open_stratum"]) == ("uncertain", None, None)
    assert "would settle it" in found["message"]


def test_without_a_sample_more_rows_are_new_rows_of_the_same_kind():
    found = finding(gate(outcomes(tp=18, fn=2, tn=180), **floor(0.8), evidence={"decide_by": "interval"}))
    assert found["more_rows"] == 10 * found["more_cases"]


@pytest.mark.parametrize(
    ("rate", "config", "doubted"),
    [
        (AT_RANDOM, REVIEWED | {"segments": ["g"]}, False),
        (AT_RANDOM, REVIEWED | {"columns": {"score": "s", "weight": "amount"}}, False),
        (AT_RANDOM, {"sampled_by": []}, True),
        (pl.when(FLAGGED | (pl.col("s") < 0.01)).then(0.5).otherwise(0), REVIEWED, True),
        (pl.when(FLAGGED | (pl.col("g") == "a")).then(0.5).otherwise(0), REVIEWED | {"segments": ["g"]}, True),
        (
            pl.when(pl.col("amount") > 3).then(1).otherwise(0),
            REVIEWED | {"columns": {"score": "s", "weight": "amount"}},
            True,
        ),
        (
            pl.when(pl.col("s") >= 0.1).then(0.9).otherwise(0.05),
            {"sampled_by": ["band"], "derive": {"band": {"column": "s", "bins": [0.1]}}},
            False,
        ),
    ],
    ids=[
        "at random",
        "with amounts",
        "by prediction",
        "by score",
        "by segment",
        "by amount",
        "by a band that is named",
    ],
)
def test_labels_that_follow_what_the_strata_do_not_name_are_doubted(rate, config, doubted):
    least = 0.8 if config["sampled_by"] == [] else 0.4
    result = gate(labelling(scored(), rate), **SCORED | floor(least) | config)
    assert finding(result)["status"] == "passed"
    assert doubts(result) == ({"selective_labels"} if doubted else set())


def test_a_pass_by_value_does_not_overlook_a_stratum_with_no_label():
    assert doubts(gate(audit(0), evidence={"decide_by": "value"}, **REVIEWED)) == {"selective_labels"}
    assert not doubts(gate(audit(990), evidence={"decide_by": "value"}, **REVIEWED))


@pytest.mark.parametrize(("audited", "verdict"), [(0, "inconclusive"), (10, "passed")])
def test_allowing_uncertain_findings_does_not_let_a_dead_audit_through(audited, verdict):
    assert gate(audit(audited), evidence={"allow": ["uncertain"]}, **REVIEWED).verdict == verdict


@pytest.mark.parametrize(("labels", "doubted"), [([0] * 500, False), ([1] * 5 + [0] * 5, True), ([], True)])
def test_unanswered_rows_are_a_stratum_too(labels, doubted):
    silent = pl.DataFrame({"label": labels + [None] * (1_000 - len(labels))}, {"label": pl.Int64})
    result = gate(joined(audit(49_500), silent), max_invalid=0.1, **floor(0.9), **REVIEWED)
    assert doubts(result) == ({"unanswered_rows"} if doubted else set())


def test_stored_scores_raise_no_doubt_and_give_no_area(project):
    project.configure(labelling(scored(), AT_RANDOM / 5), **SCORED, **floor(0.3), **REVIEWED)
    assert "prediction=1" in project.command("run").expect(0).stdout
    project.command("judge", "reports", "-o", "again").expect(0)
    assert not {"roc_auc", "brier"} & set(project.json("again/report.json")["segments"][0]["metrics"])


def test_pooled_runs_keep_their_own_rates(project):
    for name, table in {"thin": audit(990, 2), "thick": audit(9_900, 0)}.items():
        project.write(f"{name}.parquet", table)
        project.configure(input=f"{name}.parquet", **REVIEWED).command("run", "-o", name).expect(0)
    project.configure().command("judge", "thin", "thick", "-o", "both").expect(0)
    project.command("judge", "both", "-o", "again").expect(0)
    for folder in ("both", "again"):
        assert project.json(f"{folder}/report.json")["segments"][0]["counts"]["fn"] == pytest.approx(200)
    project.configure(audit(9_900, 1), max_unlabeled=1).command("run", "-o", "plain", "--no-strict").expect(0)
    project.command("judge", "thin", "plain").expect(2, "`sampled_by`")


def test_the_monitor_proves_with_several_nights_what_one_cannot(project):
    config = (
        {"history": "history", "monitor": {"runs": 4}, "evidence": {"allow": ["uncertain"]}} | floor(0.85) | REVIEWED
    )
    codes = []
    for night in range(4):
        project.write(f"{night}.parquet", audit(3_000 + 300 * night, 10 + night))
        project.configure(input=f"{night}.parquet", **config)
        codes.append(project.command("run", "--as-of", f"2026-03-{night + 1:02}").code)
    (found,) = project.json()["findings"]
    assert (codes[0], codes[-1]) == (0, 1)
    assert found["pooled_runs"] > 1


def test_a_baseline_run_has_its_own_design(project):
    table = scored(rows=20_000)
    project.configure(labelling(table, AT_RANDOM), **SCORED, **floor(0.3), **REVIEWED).command("run", "-o", "old")
    recall = project.json("old/report.json")["findings"][0]["value"]
    for metric, code in (("roc_auc", 2), ("recall", 0)):
        checks = [{"metric": metric, "against": "baseline", "min_difference": -0.2}]
        project.configure(
            labelling(table.with_columns(s=pl.col("s") * 1.01), 1), **SCORED, baseline={"run": "old"}, checks=checks
        )
        project.command("run").expect(code)
    assert project.json()["findings"][0]["comparison"]["reference_value"] == recall
    assert project.json()["segments"][0]["metrics"]["roc_auc"]["baseline"] is None
