"""`segmentgate.compare`: who is a candidate, how they rank, and which differences count."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import segmentgate
from segmentgate import InputError
from tests.candidates.tables import FLOOR, three_models
from tests.support import finding, gate, with_defaults

pytestmark = pytest.mark.usefixtures("quick_judge")


def compare(data, predictions=(), scores=(), **config):
    return segmentgate.compare(data, with_defaults(config), predictions=predictions, scores=scores)


def finding_so_many(positives=400, **found):
    table = {"label": [1] * positives + [0] * 50}
    return pl.DataFrame(table | {name: [1] * n + [0] * (positives + 50 - n) for name, n in found.items()})


def scored(rows=2_000):
    rng = np.random.default_rng(5)
    label = rng.random(rows) < 0.3
    scores = {f"s{noise}": (0.35 + 0.3 * label + rng.normal(0, noise / 10, rows)).clip(0, 1) for noise in (1, 2)}
    table = pl.DataFrame({"id": range(rows), "label": label.astype(int), "g": rng.choice(["a", "b"], rows), **scores})
    return table.with_columns(p1=(pl.col("s1") > 0.5).cast(int), p2=(pl.col("s2") > 0.5).cast(int))


def test_those_that_pass_rank_by_their_smallest_margin():
    result = compare(three_models(), ["m3", "m1", "m2"], segments=["g"], checks=[{"metric": "recall", "min": 0.45}])
    entries = result.report["candidates"]
    # m1 and m3 tie in b, so the next smallest margin decides.
    assert [(each["name"], each["margin"]) for each in entries] == [("m2", 0.4), ("m1", 0.05), ("m3", 0.05)]
    assert (result.best, entries[0]["worst"]["segment"], bool(result)) == ("m2", {"g": "b"}, True)


def test_a_warning_does_not_rank():
    warning = {"metric": "recall", "min": 0.8, "only": {"g": "b"}, "severity": "warning"}
    result = compare(three_models(), ["m2", "m1"], checks=[{"metric": "recall", "min": 0.45}, warning])
    assert (result.best, result.report["candidates"][0]["failed"]) == ("m1", 0)


@pytest.mark.parametrize("paired", [False, True])
def test_scores_get_the_values_of_a_run(paired):
    config = {"segments": ["g"], "checks": [{"metric": "roc_auc", "min": 0.6}, {"metric": "recall", "min": 0.6}]}
    config |= {} if paired else {"score_threshold": 0.5}
    result = compare(scored(), ["p1", "p2"] if paired else [], ["s1", "s2"], **config)
    for number, own in enumerate(result.candidates.values(), 1):
        columns = {"score": f"s{number}"} | ({"prediction": f"p{number}"} if paired else {})
        assert_frame_equal(own.metrics, gate(scored(), columns=columns, **config).metrics)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_odd_segment_values_are_read_as_a_run_reads_them(tmp_path, ending):
    values = pl.Series(["1,0", "1", " a", "a", "", None, "NA", "1.0", "007", "é"] * 200)
    table, path = scored().with_columns(g=values, tag=values.reverse()), tmp_path / f"table.{ending}"
    table.write_csv(path, separator=";") if ending == "csv" else table.write_parquet(path)
    config = {"segments": ["g", ["g", "tag"]], "require": {"g": ["a"]}}
    together = compare(path, ["p1", "p2"], **config).candidates["p2"]
    assert_frame_equal(together.metrics, gate(path, columns={"prediction": "p2"}, **config).metrics)


@pytest.mark.parametrize(
    ("changes", "config"),
    [
        ({"g": pl.concat_list("g", pl.lit("all"))}, {}),
        ({"label": pl.when(pl.col("id") % 3 == 0).then("label")}, {"sampled_by": ["g"]}),
        ({}, {"task": "multiclass", "checks": [{"metric": "recall", "min": 0.5}, {"metric": "macro_f1", "min": 0.5}]}),
        (
            {name: pl.concat_list(pl.col(name).cast(pl.String), "g") for name in ("label", "p1", "p2")},
            {"task": "multilabel", "checks": [{"metric": "micro_f1", "min": 0.5}]},
        ),
        ({}, {"labels": "none", "checks": [{"metric": "selection_rate", "against": "highest", "min_ratio": 0.8}]}),
        (
            {"shop": (pl.col("id") % 3).cast(pl.String)},
            {"checks": [{"metric": "recall", "against": {"g": "a"}, "within": ["shop"], "min_ratio": 0.8}]},
        ),
    ],
)
def test_beside_other_features_the_values_are_a_runs(changes, config):
    table, config = scored().with_columns(**changes), {"segments": ["g"]} | config
    result, alone = compare(table, ["p1", "p2"], **config), gate(table, columns={"prediction": "p2"}, **config)
    assert_frame_equal(result.candidates["p2"].metrics, alone.metrics)
    assert_frame_equal(result.candidates["p2"].findings.select("value"), alone.findings.select("value"))
    assert "different rows" not in str(result.report["notes"])


def test_a_baseline_table_is_read_by_each_candidates_own_column():
    earlier = scored().select("id", p1="p2", p2="p1")
    config = {"checks": [{"metric": "recall", "against": "baseline", "min_difference": 0}]}
    result = compare(scored(), ["p1", "p2"], columns={"id": "id"}, baseline={"input": earlier}, **config)
    gains = [finding(each)["value"] for each in result.candidates.values()]
    assert gains[0] == pytest.approx(-gains[1])
    assert gains[0] > 0.1


@pytest.mark.parametrize(
    ("named", "config", "words"),
    [
        ((["p1", "p2"], ["s1"]), {"checks": [{"metric": "roc_auc", "min": 0.6}]}, "rests on the score"),
        ((["p1"], ["s1", "s2"]), {}, "rests on the prediction"),
        ((["p1", "p2"], ["s1", "s2", "s3"]), {}, "do not pair up"),
        ((["p1", "p2"], []), {"history": "h", "monitor": {}, "evidence": {"decide_by": "interval"}}, "`monitor`"),
    ],
)
def test_no_candidate_is_judged_on_anothers_answers(named, config, words):
    with pytest.raises(InputError, match=words):
        compare(scored(), *named, **config)


@pytest.mark.parametrize("joined", [False, True])
def test_tables_must_hold_the_same_ids(joined):
    table = three_models().rename({"m2": "prediction"})
    config = {"columns": {"id": "id"}} | ({"repeats": "drop"} if joined else {})
    as_text = table.reverse().cast({"id": pl.String})
    assert compare({"a": table, "b": pl.concat([as_text] * (1 + joined))}, **config).best == "a"
    with pytest.raises(InputError, match=r"different ids.*1,100 ids.*1,099"):
        compare({"a": table, "b": table[1:]}, **config)
    with pytest.raises(InputError, match="as many, but not the same"):
        compare({"a": table, "b": table.with_columns(pl.col("id") + 1)}, **config)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_same_ids_must_have_the_same_labels_and_segments(task):
    table = three_models().rename({"m1": "prediction"})
    config = {"columns": {"id": "id"}, "segments": ["g"], "task": task, "max_invalid": 0.5}
    for what, changed in {"labels": {"label": "prediction"}, "segments": {"g": pl.lit("a")}}.items():
        with pytest.raises(InputError, match=f"same ids with different {what}"):
            compare({"a": table, "b": table.with_columns(**changed)}, **config)
    silent = table.with_columns(prediction=pl.when(pl.col("id") > 0).then("m2"))
    others = {"b": table.with_columns(prediction="m2"), "c": silent}
    assert len(compare({"a": table, **others}, **config).candidates) == 3


def test_without_ids_other_rows_are_pointed_out():
    table = three_models().rename({"m2": "prediction"})
    assert "different rows or labels" in compare({"a": table, "b": table[100:]}).report["notes"][0]
    assert "different rows" not in str(compare({"a": table, "b": table.reverse()}).report["notes"])


def test_the_chance_of_a_false_pass_is_divided():
    table = finding_so_many(a=350, b=337, c=300, d=200)
    result = compare(table, list("abcd"), checks=FLOOR, evidence={"decide_by": "interval"})
    for name, own in result.candidates.items():
        expected = proportion_confint(table[name].sum(), 400, 0.05 / 4, "beta")
        assert (finding(own)["low"], finding(own)["high"]) == pytest.approx(expected)
        assert own.report["run"]["config"]["evidence"]["candidates"] == 4
    assert [own.verdict for own in result.candidates.values()] == ["passed", "inconclusive", "inconclusive", "failed"]
    assert gate(table, columns={"prediction": "b"}, checks=FLOOR, evidence={"decide_by": "interval"})
    more = finding(result.candidates["b"])["more_cases"]
    assert proportion_confint(337 / 400 * (400 + more), 400 + more, 0.05 / 4, "beta")[0] == pytest.approx(
        0.8, abs=0.002
    )


@pytest.mark.parametrize("check", [{"metric": "recall", "min": 0.5}, {"metric": "fnr", "max": 0.5}])
@pytest.mark.parametrize("found", [338, 345])
def test_a_lead_is_beyond_chance_where_newcombes_interval_says_so(check, found):
    result = compare(finding_so_many(a=360, b=found), ["a", "b"], checks=[check])
    is_real = confint_proportions_2indep(360, 400, found, 400, method="newcomb")[0] > 0
    assert is_real == (found == 338)
    positions = [(each["ahead"], each["behind"]) for each in result.report["candidates"]]
    assert positions == [(is_real, 0), (0, is_real)]
    assert any("more than chance" in note for note in result.report["notes"]) != is_real
