"""`segmentgate init` drafts a short config that `run` accepts as it is."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import yaml

from segmentgate import evaluate
from tests.support import ROOT, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

ROWS = 400
INDEX = np.arange(ROWS)
LABEL = INDEX % 2
PREDICTION = np.where(INDEX % 7 == 0, 1 - LABEL, LABEL)
SCORE = 0.2 + 0.6 * PREDICTION + INDEX / 10_000
REGION = np.array(["EU", "US", "NO"])[INDEX % 3]
PLAIN = {"label": LABEL, "prediction": PREDICTION}


def draft(project, table, *flags, name="t.parquet", verdict="passed"):
    """The drafted config with every value as text, and the guesses, once a run has accepted it."""
    if table is not None:
        project.write(name, table)
    guesses = " ".join(project.command("init", name, *flags).expect(0).stdout.split())
    path = project.folder / "config.yaml"
    assert evaluate(None, path).verdict == verdict
    return yaml.load(path.read_text(), yaml.BaseLoader), guesses


def test_the_example_table_gives_a_short_draft_that_fails_where_the_model_does(project):
    config, guesses = draft(project, None, name=ROOT / "data/adult.parquet", verdict="failed")
    assert config["columns"] == {"label": "label", "prediction": "prediction", "score": "score"}
    assert {"sex", "race", "age_band"} <= set(config["segments"])
    assert "If it weights the rows, set `columns.weight`" in guesses
    text = (project.folder / "config.yaml").read_text()
    assert len(text.splitlines()) < 60
    assert "A starting point" in text
    assert "strict" not in config
    assert "education=HS-grad" in guesses


def test_the_id_is_never_a_segment(project):
    table = outcomes(40, 5, 5, 40).with_columns(serial=pl.int_range(90).shuffle(0) + 0.5, shop=pl.int_range(90) % 2)
    assert draft(project, table, "--id", "serial")[0]["segments"] == ["shop"]
    assert "shop" in draft(project, None, "--force", "--id", "shop,serial")[0]["segments"]


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ({"Ground Truth": LABEL, "yPred": PREDICTION}, {"label": "Ground Truth", "prediction": "yPred"}),
        ({"y_true": LABEL, "y_score": SCORE}, {"label": "y_true", "score": "y_score"}),
        ({"label": LABEL, "prediction": SCORE}, {"label": "label", "score": "prediction"}),
        (
            {"label": LABEL, "prediction": SCORE, "proba": SCORE},
            {"label": "label", "score": "proba"},
        ),
        (
            {"actual_churn": LABEL, "churn_probability": SCORE, "credit_score": INDEX % 90},
            {"label": "actual_churn", "score": "churn_probability"},
        ),
        (PLAIN | {"score": REGION}, {"label": "label", "prediction": "prediction"}),
        (PLAIN | {"probability": [[0.5, 0.5]] * ROWS}, {"label": "label", "prediction": "prediction"}),
    ],
)
def test_columns_are_known_by_their_usual_names(project, table, columns):
    config, _ = draft(project, table)
    assert config["columns"] == columns
    assert config.get("score_threshold") == (None if "prediction" in columns else "0.5")


@pytest.mark.parametrize(("no", "yes", "positive"), [(False, True, "true"), (-1, 1, "1"), ("No", "Yes", "Yes")])
def test_the_positive_class_is_known_by_its_spelling(project, no, yes, positive):
    config, _ = draft(project, {part: np.where(values, yes, no) for part, values in PLAIN.items()})
    assert (config["task"], config["positive"]) == ("binary", positive)


def test_or_else_it_is_the_much_rarer_one(project):
    classes = np.where(INDEX % 10, "cat", "dog")
    config, guesses = draft(project, {"label": classes, "prediction": np.where(INDEX % 70, classes, "cat")})
    assert config["positive"] == "dog"
    assert "the rarer one" in guesses


def test_more_classes_make_a_multiclass_task(project):
    config, _ = draft(project, {"obs": REGION, "pred": REGION, "score": SCORE, "EU": SCORE})
    assert (config["task"], config["segments"]) == ("multiclass", [])
    assert config["columns"] == {"label": "obs", "prediction": "pred"}


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_segments_have_few_values_and_are_never_ids(project, name):
    further = {
        "id": INDEX,
        "customerId": INDEX % 5,
        "postcode": 10_000 + INDEX % 97,
        "name": [f"person {index}" for index in INDEX],
        "country": ["NA"] * ROWS,
        "day": [date(2026, 3, 1) + timedelta(int(index % 5)) for index in INDEX],
        "baseline": PREDICTION,
        "income": INDEX * 1.5,
        "Age": 18 + INDEX % 61,
        "region": REGION,
        "branch": [f"{index % 15:03d}" for index in INDEX],
    }
    table = pl.DataFrame(PLAIN | further)
    config, _ = draft(project, table.write_csv() if name == "t.csv" else table, name=name)
    assert config["segments"] == ["Age_band", "region", "branch"]
    assert config["derive"] == {"Age_band": {"column": "Age", "bins": ["37", "56"]}}


def test_any_name_survives_the_draft(project):
    names = ["overall", "*", "a: b", "null", "NO", "age_band"]
    config, _ = draft(project, PLAIN | dict.fromkeys(names, REGION) | {"age": 18 + INDEX % 61})
    assert config["segments"] == ["age_band", ["overall"], *names[1:-1]]
    assert "derive" not in config


def test_partitions_are_segments(project):
    for region in ("EU", "US"):
        project.write(f"out/day=2026-03-0{len(region)}/region={region}/part.parquet", PLAIN)
    assert draft(project, None, name="out")[0]["segments"] == ["region"]


def test_a_spreadsheets_csv_needs_only_its_encoding(project):
    rows = "".join(f"Köln;{label};{score:.4f};a;b\n" for label, score in zip(LABEL, SCORE, strict=True))
    project.write("t.csv", ("Scores;;;;\nOrt;Label;Score;x;x\n" + rows.replace(".", ",")).encode("cp1252"))
    project.command("init", "t.csv").expect(2, "--encoding")
    config, _ = draft(project, None, "--encoding", "cp1252", name="t.csv")
    assert (config["csv"], config["columns"]) == ({"encoding": "cp1252"}, {"label": "Label", "score": "Score"})


def test_missing_values_are_allowed_for_and_pointed_out(project):
    table = joined(outcomes(45, 5, 5, 42), pl.DataFrame({"label": [None, None, 1], "prediction": [1, 1, None]}))
    config, guesses = draft(project, table)
    assert (config["max_invalid"], config["max_unlabeled"]) == ("0.02", "0.03")
    assert "Check why" in guesses


def test_training_rows_are_pointed_out(project):
    assert "marks training rows" in draft(project, PLAIN | {"split": np.where(INDEX < 600, "train", "test")})[1]


def test_a_model_that_finds_nothing_is_the_first_thing_said(project):
    shown = draft(project, outcomes(fn=10, tn=90), verdict="failed")[1]
    assert shown.index("chance") < shown.index("Wrote")


@pytest.mark.parametrize(
    ("table", "phrase", "flags"),
    [
        ({"sick": LABEL, "prediction": PREDICTION}, "--label", ["--label", "SICK"]),
        ({"label": LABEL, "answer": PREDICTION}, "--prediction or --score", ["--prediction", "answer"]),
        ({"label": LABEL, "score": SCORE * 8}, "--score-threshold", ["--score-threshold", "4"]),
        ({"label": LABEL + 1, "prediction": PREDICTION + 1}, "--positive", ["--positive", "2"]),
        ({"class": REGION, "survived": LABEL, "pred": PREDICTION}, "--label survived", ["--label", "survived"]),
        ({"label": REGION, "score": SCORE, "answer": REGION}, "only two classes", ["--prediction", "answer"]),
    ],
)
def test_where_it_cannot_tell_it_asks_for_a_flag(project, table, phrase, flags):
    project.write("t.parquet", table)
    project.command("init", "t.parquet").expect(2, phrase)
    assert not (project.folder / "config.yaml").exists()
    assert draft(project, None, *flags)[0]["checks"]


@pytest.mark.parametrize(
    ("table", "phrase"),
    [
        (outcomes(), "no rows"),
        ({"label": [None], "prediction": [1]}, "holds nothing"),
        ({"label": SCORE, "prediction": SCORE + 1e-5}, "no prediction is right"),
    ],
)
def test_a_table_with_nothing_to_judge_gets_no_draft(project, table, phrase):
    project.write("t.parquet", table)
    project.command("init", "t.parquet").expect(2, phrase)


def test_nothing_is_overwritten_unasked(project):
    project.write("t.parquet", PLAIN)
    mine = project.write("config.yaml", "mine")
    project.command("init", "t.parquet").expect(2, "config.yaml exists", "--force")
    assert mine.read_text() == "mine"
    assert draft(project, None, "--force")[0]["input"] == "t.parquet"


def test_paths_start_at_the_configs_folder(project):
    project.write("t.parquet", PLAIN)
    project.command("init", "t.parquet", "-c", "gate/config.yaml", "-o", "results").expect(0)
    project.command("run", "-c", "gate/config.yaml").expect(0)
    assert project.json("results/report.json")["rows"]["counted"] == ROWS
