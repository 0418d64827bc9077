"""From a table with no labels, through a filled file, to a verdict."""

import json

import numpy as np
import polars as pl
import pytest
import yaml

import segmentgate
from segmentgate import InputError
from segmentgate.labelling.lots import lots
from tests.support import finding, gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
FLOOR = [{"metric": "recall", "min": 0.3}]
SCORED = {"columns": {"id": "id", "score": "s"}, "score_threshold": 0.5, "checks": FLOOR}
BY_CLASS = {"task": "multiclass", "columns": {"id": "id", "scores": {"a": "s", "b": "t"}}, "score_threshold": None}
PLAIN = {"columns": {"id": "id"}, "checks": FLOOR}


def population(rows=20_000):
    """Scores that are true probabilities, and one small region."""
    rng = np.random.default_rng(1)
    score = 1 / (1 + np.exp(-(rng.normal(size=rows) * 3 - 3)))
    region = rng.choice(["large", "small"], rows, p=[0.97, 0.03])
    label = (rng.random(rows) < score).astype(int)
    return pl.DataFrame({"id": np.arange(rows), "s": score, "region": region, "label": label})


TRUTH = population()
HIDDEN = TRUTH.drop("label")
NONE = pl.lit(False)


def sample(project, name, *flags, rows=600, **config):
    outcome = project.configure(**config).command("sample", "--rows", rows, "--to", name, "--json", *flags)
    return json.loads(outcome.expect(0).stdout)


def fill(project, name, blank=NONE):
    chosen = pl.read_csv(project.folder / name).select("id").join(TRUTH, "id")
    project.write(name, chosen.select("id", pl.when(~blank).then("label")).write_csv())
    return chosen


def keys(document):
    return yaml.safe_load(document["snippet"])


def test_two_rounds_reach_a_verdict_whose_intervals_hold_the_truth(project):
    config = SCORED | {
        "segments": ["area"],
        "derive": {"area": {"column": "region", "groups": {"a": "large"}, "other": "b"}},
    }
    project.write("table.parquet", HIDDEN)
    config |= keys(sample(project, "a.csv", **config))
    first = fill(project, "a.csv")
    document = sample(project, "b.csv", rows=900, **config)
    assert keys(document)["sampled_by"][: len(config["sampled_by"])] == config["sampled_by"]
    assert document["rows"] == {"chosen": 900, "unlabeled": 19_400, "labelled": 600, "blank": 0}
    assert set(first["id"]).isdisjoint(fill(project, "b.csv")["id"])
    project.configure(**config | keys(document)).command("run").expect(0)
    report = project.json()
    assert report["rows"]["counted"] == 1500
    assert len(report["findings"]) == 3
    for found in report["findings"]:
        region = {"a": "large", "b": "small", None: "large|small"}[found["segment"].get("area")]
        positives = TRUTH.filter(pl.col("region").str.contains(region), label=1)
        assert found["low"] < (positives["s"] >= 0.5).mean() < found["high"]


def test_a_small_segment_gets_the_labels_that_it_needs():
    chosen = segmentgate.sample(HIDDEN, SCORED | {"segments": ["region"]}, rows=600, columns="region")
    assert (chosen.rows["region"] == "small").mean() > 0.2
    assert "region" in keys(chosen.report)["sampled_by"]
    assert all(each["settled"] for each in chosen.report["findings"])


def test_the_forecast_says_how_many_labels_would_settle_the_rest():
    config = SCORED | {"checks": [{"metric": "recall", "min": 0.5}]}
    few = segmentgate.sample(HIDDEN, config, rows=100).report
    assert [each["settled"] for each in few["findings"]] == [False]
    enough = segmentgate.sample(HIDDEN, config, rows=100 + few["more_rows"]).report
    assert [each["settled"] for each in enough["findings"]] == [True]
    assert enough["more_rows"] is None


def test_the_choice_is_a_function_of_the_ids_and_the_seed():
    def ids(table, seed=0):
        return segmentgate.sample(table, SCORED, rows=500, seed=seed).rows["id"].cast(pl.Int64).to_list()

    assert ids(HIDDEN) == ids(HIDDEN.reverse()) == ids(HIDDEN.cast({"id": pl.String}))
    assert len(set(ids(HIDDEN)) & set(ids(HIDDEN, seed=1))) < 100
    flagged = HIDDEN["s"].gather(ids(HIDDEN)) >= 0.5
    assert abs(flagged.head(250).mean() - flagged.tail(250).mean()) < 0.15


def test_lots_are_even_and_do_not_depend_on_the_other_rows():
    texts = pl.DataFrame({"id": [f"order-{number:012}" for number in range(20_000)]})
    drawn = lots(texts, 0)
    assert len(set(drawn)) == len(drawn)
    assert np.abs(np.bincount((drawn >> np.uint64(60)).astype(int)) - 1250).max() < 130
    mixed = pl.DataFrame({"id": ["7", "007", texts["id"][5], "a" * 40]})
    assert list(lots(mixed, 0)[[0, 2]]) == [lots(pl.DataFrame({"id": [7]}), 0)[0], drawn[5]]
    assert lots(mixed, 0)[0] != lots(mixed, 0)[1]


@pytest.mark.parametrize(
    "config",
    [
        {"score_means": "negative", "columns": {"id": "id", "score": "against"}},
        {"score_means": "predicted", "columns": {"id": "id", "score": "sure"}, "score_threshold": None},
        {"columns": {"id": ["id", "region"], "score": "s", "weight": "sure"}},
        {"columns": {"id": "id"}, "score_threshold": None, "checks": []},
        {"columns": {"id": "id"}, "score_threshold": None, "checks": [{"metric": "mcc", "min": 0.1}]},
        {"filter": {"region": "large"}, "max_unlabeled": 0.1},
        {"segments": ["region"], "checks": [{"metric": "recall", "against": "overall", "min_ratio": 0.3}]},
        {"baseline": {"column": "old"}, "checks": [{"metric": "f1", "against": "baseline", "min_difference": -0.3}]},
        {"task": "multiclass", "columns": {"id": "id"}, "score_threshold": None},
        {"task": "multiclass", "columns": {"id": "id"}, "score_threshold": None, "other_answers": "wrong"},
    ],
    ids=str,
)
def test_the_keys_make_a_config_that_judges_the_file(config, tmp_path):
    score, config = pl.col("s"), SCORED | config
    truth = TRUTH.with_columns(
        against=1 - score,
        sure=pl.max_horizontal(score, 1 - score),
        prediction=(score >= 0.5).cast(int),
        old=(score >= 0.6).cast(int),
    )
    chosen = segmentgate.sample(truth.drop("label"), config, rows=1500)
    ids = chosen.rows.drop("label")
    ids.join(truth, ids.columns).select(*ids.columns, "label").write_parquet(tmp_path / "a.parquet")
    config |= yaml.safe_load(chosen.snippet(tmp_path / "a.parquet"))
    result = segmentgate.evaluate(truth.drop("label"), config, report_only=True)
    assert (result.verdict, result.rows["counted"]) == ("passed" if config["checks"] else "not_gated", 1500)
    assert not any(notice["doubt"] for notice in result.notices)


def test_labels_in_the_input_are_kept_beside_the_new_ones(project):
    project.write("table.parquet", TRUTH.with_columns(pl.when(pl.col("id") < 300).then("label")))
    document = sample(project, "a.csv", **SCORED)
    assert "random sample" in document["notices"][0]
    assert fill(project, "a.csv")["id"].min() >= 300
    project.configure(**SCORED | keys(document)).command("run").expect(0)
    assert project.json()["rows"]["counted"] == 900


def test_skipping_the_hard_rows_is_no_way_to_pass(project):
    config = SCORED | {"checks": [{"metric": "recall", "min": 0.8}]}
    project.write("table.parquet", HIDDEN)
    config |= keys(sample(project, "a.csv", rows=2000, **config))
    fill(project, "a.csv", blank=(pl.col("label") == 1) & (pl.col("s") < 0.5))
    outcome = project.configure(**config).command("run").expect(3)
    assert "selective_labels" in outcome.stdout
    assert "left blank" in outcome.stdout
    assert project.json()["findings"][0]["status"] == "passed"
    assert "left blank" in project.command("judge", "reports", "-o", "again").expect(3).stdout
    blank = pl.read_csv(project.folder / "a.csv").filter(pl.col("label").is_null())
    document = sample(project, "b.csv", rows=18_000, **config)
    assert document["rows"]["blank"] == blank.height
    assert set(blank["id"]).isdisjoint(pl.read_csv(project.folder / "b.csv")["id"])


def test_deleting_the_hard_rows_is_no_way_to_pass(project):
    project.write("table.parquet", HIDDEN)
    config = SCORED | keys(sample(project, "a.csv", **SCORED))
    fill(project, "a.csv")
    config |= keys(sample(project, "b.csv", rows=400, **config))
    kept = fill(project, "b.csv").filter((pl.col("label") == 0) | (pl.col("s") >= 0.5))
    project.write("b.csv", kept.select("id", "label").write_csv())
    stderr = project.configure(**config).command("run").expect(2).stderr
    assert f"lists {600 + kept.height} ids, and `labels.chosen` is 1,000" in stderr
    assert "need `sampled_by`" in project.configure(**config | {"sampled_by": None}).command("run").expect(2).stderr


def test_rows_that_were_all_chosen_are_no_export():
    table, config = reviewed(2000)
    assert gate(table, **config | {"labels": {"input": config["labels"], "chosen": 3440}}).verdict == "inconclusive"
    assert "chosen" not in segmentgate.sample(table, config, rows=10).report["snippet"]


def reviewed(blank):
    table = joined(outcomes(tp=400, fp=40, fn=20, tn=980), outcomes(tn=2000).drop("label")).with_row_index("id")
    labels = table.select("id", "label").head(1440 + blank)
    checks = [{"metric": "recall", "min": 0.7}]
    return table.drop("label"), PLAIN | {"labels": labels, "sampled_by": ["prediction"], "checks": checks}


@pytest.mark.parametrize(("blank", "verdict"), [(0, "passed"), (5, "passed"), (60, "inconclusive"), (2000, "passed")])
def test_blanks_are_a_doubt_only_where_they_could_matter(blank, verdict):
    """A table that lists every row, most of them blank, is an export and not a choice."""
    table, config = reviewed(blank)
    result = gate(table, **config)
    assert (finding(result)["status"], result.verdict) == ("passed", verdict)


def test_a_later_file_may_fill_in_a_blank():
    table, config = reviewed(60)
    later = config["labels"].tail(60).with_columns(label=pl.lit(0, pl.Int64))
    assert gate(table, **config | {"labels": pl.concat([config["labels"], later])}).verdict == "passed"


def test_a_blank_may_be_a_miss_of_any_class():
    table = pl.DataFrame({"prediction": ["a"] * 1000 + ["b"] * 1000 + ["c"] * 100}).with_row_index("id")
    label = pl.when(pl.col("id") >= 1100).then("prediction").when(pl.col("id") < 1000).then("prediction")
    labels = table.select("id", label=pl.when(pl.col("id") == 0).then(pl.lit("b")).otherwise(label)).head(-10)
    checks = [{"metric": "recall", "min": 0.8, "classes": ["c"]}]
    result = gate(table, task="multiclass", labels=labels, sampled_by=["prediction"], **PLAIN | {"checks": checks})
    assert (finding(result)["status"], result.verdict) == ("passed", "inconclusive")


def test_text_stays_text_and_the_file_opens_as_a_spreadsheet_saves_it(project):
    truth = TRUTH.with_columns(id="-x" + pl.col("id").cast(pl.String), note=pl.lit("=1+1\né"))
    project.write("table.parquet", truth.drop("label"))
    document = sample(project, "a.csv", "--column", "note", **SCORED)
    rows = pl.read_csv(project.folder / "a.csv")
    assert rows.columns == ["id", "note", "label"]
    assert (rows["id"].str.starts_with("'-x") & (rows["note"] == "'=1+1\né")).all()
    label = pl.col("id").str.slice(1).replace_strict(truth["id"], truth["label"] == 1)
    saved = rows.with_columns(label=label.cast(pl.String).str.to_uppercase())
    project.write("a.csv", "\ufeff" + saved.write_csv(separator=";", line_terminator="\r\n"))
    project.configure(**SCORED | keys(document)).command("run").expect(0)
    assert project.json()["rows"]["counted"] == 600


@pytest.mark.parametrize(
    ("id_of", "saved"),
    [
        (lambda number: f"{number:07}", lambda text: str(int(text))),
        (lambda number: str(10**18 + number * 10**6 + 1), lambda text: f"{float(text):.5E}"),
        (lambda number: str(10**18 + number * 10**6 + 1), lambda text: text[:15] + "0000"),
    ],
)
def test_ids_that_a_spreadsheet_changed_are_named_as_the_cause(project, id_of, saved):
    truth = TRUTH.with_columns(id=pl.Series(map(id_of, TRUTH["id"])))
    project.write("table.parquet", truth.drop("label"))
    document = sample(project, "a.csv", **SCORED)
    assert "Import that column as text" in document["notices"][0]
    rows = (
        pl.read_csv(project.folder / "a.csv", infer_schema=False).select("id").join(truth.select("id", "label"), "id")
    )
    project.write("a.csv", rows.write_csv())
    project.configure(**SCORED | keys(document)).command("run").expect(0)
    project.write("a.csv", rows.with_columns(id=pl.Series(map(saved, rows["id"]))).write_csv())
    project.command("run").expect(2, "spreadsheet", "leading zeros")


@pytest.mark.parametrize(
    ("config", "more", "cause"),
    [
        ({"columns": {"score": "s"}}, {}, "`columns.id`"),
        ({}, {"rows": 20_001}, "20,000 unlabeled rows"),
        ({}, {"rows": 0}, "1 or more"),
        ({}, {"columns": ["S"]}, "sway"),
        (BY_CLASS, {"columns": ["s"]}, "sway"),
        ({}, {"columns": ["label"]}, "empty one"),
        ({}, {"columns": ["regoin"]}, "regoin"),
        ({"columns": {"id": "region", "score": "s"}}, {}, "repeats"),
        ({"checks": [{"metric": "roc_auc", "min": 0.5}]}, {}, "roc_auc"),
        ({"labels": {"input": "a.csv", "absent": "0"}}, {}, "labels.absent"),
    ],
)
def test_bad_input_is_named(config, more, cause):
    with pytest.raises(InputError, match=cause):
        segmentgate.sample(HIDDEN.with_columns(t=1 - pl.col("s")), SCORED | config, **{"rows": 10} | more)


@pytest.mark.parametrize("rows", [1, 2, 299, 300])
def test_any_number_of_the_free_rows_can_be_chosen(rows):
    table = HIDDEN.head(302).with_columns(pl.when(pl.col("id") < 300).then("s"))
    chosen = segmentgate.sample(table, SCORED | {"segments": ["region"], "max_invalid": 0.1}, rows=rows).rows["id"]
    assert chosen.n_unique() == rows
    assert chosen.max() < 300


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("taken.csv", "never written over"),
        ("a.xlsx", ".csv or .parquet"),
        ("reports/a.csv", "output folder"),
        ("past/night/a.csv", "history"),
        ("other/a.csv", "output folder or history"),
        ("rows/a.parquet", "part of the input"),
        ("s3://bucket/a.csv", "local file"),
    ],
)
def test_rows_go_only_to_a_new_file_apart_from_the_results(project, name, cause):
    project.write("rows/part.parquet", HIDDEN.head(100))
    project.write("taken.csv", "mine")
    project.write("other/.segmentgate.lock", "")
    project.configure(input="rows", history="past", **SCORED)
    before = set(project.folder.rglob("*"))
    project.command("sample", "--rows", 10, "--to", name).expect(2, cause)
    assert set(project.folder.rglob("*")) == before
    assert (project.folder / "taken.csv").read_text() == "mine"


def test_a_time_may_be_part_of_the_id_and_a_round_may_follow_an_unfilled_one(project):
    at = pl.datetime(2026, 3, 1, time_zone="Europe/Berlin") + pl.duration(milliseconds=pl.col("id"))
    project.write("table.parquet", HIDDEN.with_columns(at=at))
    config = SCORED | {
        "columns": {"id": ["region", "at"], "score": "s"},
        "csv": {"separator": ";", "encoding": "cp1252"},
    }
    config |= keys(sample(project, "a.csv", **config))
    assert sample(project, "b.parquet", **config)["rows"]["blank"] == 600
