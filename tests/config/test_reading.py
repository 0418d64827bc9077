"""What a valid config means."""

import json
from datetime import date, datetime
from decimal import Decimal

import jsonschema
import numpy as np
import polars as pl
import pytest
import yaml

from segmentgate import Config, InputError, evaluate
from segmentgate.config.load import Settings
from segmentgate.config.model import sha256
from segmentgate.config.schema import config_schema
from tests.support import RECALL_FLOOR, ROOT, outcomes

EVERYTHING = """\
input: [a.parquet, 's3://bucket/b']
history: history
positive: "yes"
columns: {label: y, score: s, weight: w}
score_threshold: 0.5
segments: [overall, region, [overall], [sex, region]]
require: {region: [EU, null, "null"]}
max_invalid: 1%
derive: {band: {column: age, bins: [25, 45]}}
filter: {split: test}
window: {column: day, days: 7}
baseline: {run: last}
evidence: {min_support: 30, allow: low_support}
checks:
  - metric: recall
    min: 80%
    evidence: {decide_by: interval}
    overrides: [{where: {region: null}, min: 0.7, until: "2027-03-31"}]
  - {metric: fpr, against: {race: White}, max_ratio: 1.25, severity: warning}
  - {metric: f1, against: baseline, only: {region: EU}, min_difference: -0.02}
"""
MULTICLASS = "task: multiclass\nchecks: [{metric: recall, min: 0.5, classes: [1, M], segments: overall}]"


def read(project, text, name="config.yaml"):
    return Settings.from_file(project.write(name, text)).validated()


def from_mapping(mapping):
    return Settings.from_mapping(mapping).validated()


def test_values_stay_as_they_were_typed(project):
    config = read(project, "positive: 010\nrequire: {007: [NO, 007, 1.10, 1e3, 12:30, on, ' a ', null, 'null', '']}")
    assert config.positive == "010"
    assert config.require == {"007": ("NO", "007", "1.10", "1e3", "12:30", "on", "a", None, "null", None)}


@pytest.mark.parametrize(
    ("typed", "number"), [("57%", 0.57), ("0.1 %", 0.001), ("1e-3", 0.001), (".5", 0.5), ("'1'", 1)]
)
def test_numbers(project, typed, number):
    assert read(project, f"checks: [{{metric: recall, min: {typed}}}]").checks[0].min == number


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_editors_files_read_the_same(project, encoding):
    saved = EVERYTHING.replace("\n", "\r\n").encode(encoding)
    assert read(project, saved).resolved() == read(project, EVERYTHING).resolved()
    with pytest.raises(InputError, match="line 16"):
        read(project, EVERYTHING.replace("80%", "80").replace("\n", "\r\n").encode(encoding))


def test_anchors_and_merges(project):
    config = read(project, "checks:\n- &base {metric: recall, min: 0.8, max: 0.9}\n- {min: 0.5, <<: *base}")
    assert [check.title for check in config.checks] == ["0.8 <= recall <= 0.9", "0.5 <= recall <= 0.9"]


def test_an_empty_section_is_none(project):
    assert read(project, "segments:\nbaseline:\nevidence:\nchecks:\n").resolved() == read(project, "").resolved()


def test_paths_and_policy_files_start_at_the_configs_folder(project):
    project.write("team/rules/p.yaml", "- {metric: f1, min: 0.5}\n- {metric: f2, min: 0.5}")
    config = read(project, "input: t.parquet\nchecks: [rules/p.yaml, {metric: npv, min: 0.5}]", "team/config.yaml")
    assert (config.input, config.output) == (
        (str(project.folder / "team/t.parquet"),),
        str(project.folder / "team/reports"),
    )
    assert [check.metric for check in config.checks] == ["f1", "f2", "npv"]


def test_every_segmentation_named_anywhere_is_counted_once(project):
    assert read(project, EVERYTHING).segmentations == [(), ("region",), ("overall",), ("sex", "region"), ("race",)]


@pytest.mark.parametrize("text", [EVERYTHING, MULTICLASS, ""], ids=["everything", "multiclass", "empty"])
def test_the_resolved_config_is_a_config_that_means_the_same(project, text):
    config = read(project, text)
    resolved = config.resolved()
    for written in (json.dumps(resolved), yaml.safe_dump(resolved)):
        again = read(project, written, "elsewhere/config.yaml")
        assert again.resolved() == resolved
        assert [again.evidence_for(check) for check in again.checks] == list(map(config.evidence_for, config.checks))
        assert (again.require, again.segmentations) == (config.require, config.segmentations)
    assert not list(jsonschema.Draft202012Validator(config_schema()).iter_errors(resolved))


def test_the_hash_follows_the_meaning(project):
    def digest(text):
        return sha256(read(project, text).resolved())

    assert digest("max_invalid: 50%\ntask: binary # the default") == digest("max_invalid: 0.5") != digest("")


def test_a_mapping_may_hold_the_values_that_data_frames_give():
    override = {"where": {"g": np.float64(3)}, "min": Decimal("0.25"), "until": datetime(2027, 3, 31, 12)}
    config = from_mapping(
        {
            "positive": np.True_,
            "require": {"a": np.array([1, 2]), "b": pl.Series(["x", None]), "c": {"z", "y"}, "d": date(2026, 3, 7)},
            "checks": [{"metric": "recall", "min": np.float32(0.8), "overrides": [override]}],
        }
    )
    assert (config.positive, config.checks[0].min) == ("true", 0.8)
    assert config.require == {"a": ("1", "2"), "b": ("x", None), "c": ("y", "z"), "d": ("2026-03-07",)}
    assert config.resolved()["checks"][0]["overrides"] == [{"where": {"g": "3"}, "min": 0.25, "until": "2027-03-31"}]


def test_a_config_built_in_python(project):
    project.write("t.parquet", outcomes(tp=10, g="a"))
    config = Config(input="t.parquet", segments=["g"], checks=RECALL_FLOOR)
    assert evaluate(None, config).verdict == "passed"
    assert evaluate(outcomes(fn=1, g="a"), config).verdict == "failed"
    with pytest.raises(InputError, match="no check of severity error"):
        evaluate(outcomes(tp=1), Config())


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"segmnets": ["g"]}, "Did you mean"), ({"checks": ["p.yaml"]}, "a mapping given to `evaluate`")],
)
def test_a_config_built_in_python_is_validated(keys, words):
    with pytest.raises(ValueError, match=words):
        Config(**keys)


SHIPPED = [
    (ROOT / "config.yaml").read_text(),
    *(f"checks:\n{path.read_text()}" for path in ROOT.glob("expectations/*")),
]


@pytest.mark.parametrize("text", [*SHIPPED, EVERYTHING, MULTICLASS], ids=lambda text: str(len(text)))
def test_the_schema_accepts_valid_configs(text):
    jsonschema.Draft202012Validator.check_schema(config_schema())
    assert not list(jsonschema.Draft202012Validator(config_schema()).iter_errors(yaml.safe_load(text)))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("segments", "segmnets"), ("recall", "recal"), ("80%", "high"), ("until", "untl"), ("low_support", "low")],
)
def test_the_schema_refuses_a_typo(right, wrong):
    assert not jsonschema.Draft202012Validator(config_schema()).is_valid(
        yaml.safe_load(EVERYTHING.replace(right, wrong))
    )
