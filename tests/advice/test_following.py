"""Each piece of advice is applied to the config that it came from."""

import re

import numpy as np
import polars as pl
import pytest
import yaml

from tests.support import joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
SCORED = {"columns": {"score": "s"}, "segments": ["g"]}


def population(shifts, rows=300, gap=0.3):
    """Each group's scores are shifted by its own amount."""
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % 2
    groups = (
        pl.DataFrame({"g": pl.Series([name] * rows, dtype=pl.String), "label": labels, "s": scores.round(2)})
        for name, shift in shifts.items()
        for scores in [shift + gap * labels + rng.normal(0, 0.1, rows)]
    )
    return pl.concat(groups)


def follow(project, snippet):
    config = yaml.safe_load((project.folder / "config.yaml").read_text())
    project.write("config.yaml", yaml.safe_dump(config | yaml.safe_load(snippet)))
    return project.command("run")


BOTH = [{"metric": "recall", "min": 0.85}, {"metric": "precision", "min": 0.85}]


@pytest.mark.parametrize(
    ("table", "config", "phrase"),
    [
        (population({"a": 0.3, "b": 0.3}, gap=0.1), {}, "set `min: 0."),
        (joined(population({"a": 0.3, "b": 0.3}), population({"c": 0.3}, 40, gap=0.1)), {}, "give g=c an override"),
        (joined(population({"a": 0.3}), population({"c": 0.3}, 4)), {"evidence": {"min_support": 9}}, "allow low_s"),
        (population({"a": 0.3, "b": 0.3}, gap=0.22), {"evidence": {"decide_by": "interval"}}, "`min: 0."),
    ],
)
def test_where_nothing_passes_the_smallest_change_opens_a_threshold(project, table, config, phrase):
    told = project.configure(table, checks=BOTH, **SCORED | config).command("tune").expect(1).stdout
    remedy = project.json("reports/tune.json")["remedy"]
    assert phrase in remedy["changes"][0]
    assert remedy["snippet"] in told
    follow(project, remedy["snippet"]).expect(0)


@pytest.mark.parametrize(
    "checks",
    [BOTH, [{"metric": "selection_rate", "against": "highest", "min_ratio": 0.9}, {"metric": "f1", "min": 0.8}]],
)
def test_a_threshold_for_each_value_passes_where_no_single_one_does(project, checks):
    project.configure(population({"a": 0.1, "b": 0.35, None: 0.6}), checks=checks, **SCORED)
    project.configure(checks=[*checks, {"metric": "fpr", "max": 0.3}], **SCORED).command("tune").expect(1)
    told = project.command("tune", "--by", "g").expect(0).stdout
    assert "unlawful" in told
    follow(project, re.match("Use (.*)", told)[1]).expect(0)


def test_a_column_of_too_many_values_is_refused(project):
    project.configure(population({"a": 0.3}), **SCORED).command("tune", "--by", "s").expect(2, "limit of 30")


def test_a_lone_floor_on_recall_does_not_have_it_flag_everything(project):
    table = population({"a": 0.3}, 2000, gap=0.15).with_columns(pl.col("s").cast(pl.Float32), prediction=1)
    config = {"columns": {"score": "s", "prediction": "prediction"}, "checks": [{"metric": "recall", "min": 0.8}]}
    told = project.configure(table, **config).command("tune").expect(0).stdout
    threshold = project.json("reports/tune.json")["recommended"]
    assert threshold == round(threshold, 2)
    assert (table["s"] >= threshold).mean() < 0.8
    assert table.filter(label=1).select((pl.col("s") >= threshold).mean()).item() >= 0.9
    assert "Remove `columns.prediction`" in told


def test_it_does_not_speak_for_thresholds_that_it_did_not_try(project):
    table = pl.DataFrame({"label": np.arange(3000) % 2, "s": np.random.default_rng(0).random(3000)})
    told = project.configure(table, checks=BOTH, columns={"score": "s"}).command("tune").expect(1).stdout
    assert told.startswith("None of the thresholds tried passes.")


@pytest.mark.parametrize("name", ["<<", "x" * 2000])
def test_discovers_snippet_puts_its_segments_under_the_gate(project, name):
    table = joined(outcomes(tp=380, fn=20, g="a", other="x"), outcomes(tp=50, fn=50, g="a", other="y"))
    check = {"metric": "recall", "only": {"g": "a"}, "min": 0.5}
    project.configure(table.rename({"other": name}), checks=[check]).command("run").expect(0)
    project.command("discover").expect(0)
    project.write("config.yaml", "input: table.parquet\n" + project.json("reports/discover.json")["snippet"])
    project.command("run").expect(1)
