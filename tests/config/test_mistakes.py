"""Every mistake in a config gets its place, its cause and a way out."""

import pytest

from segmentgate import InputError, evaluate
from segmentgate.config import document, load
from tests.support import outcomes

# Each is the third line of a config.
KEYS = [
    ("segmnets: [g]", 'unknown key "segmnets". Did you mean "segments"?'),
    ("label: y", 'unknown key "label". It belongs under `columns`.'),
    ("evidence: {min_suport: 3}", 'evidence: unknown key "min_suport". Did you mean "min_support"?'),
    ("input: b.parquet", 'the key "input" is repeated (see config.yaml, line 2). Keep one.'),
    ("require: {g: [a], g: [b]}", 'the key "g" is repeated'),
    ("score_threshold:", '"score_threshold" has no value'),
    ("positive:", '"positive" has no value'),
    ("positive: ' '", "a blank is no class"),
    ("positive: [a, b]", "positive: expected a single name or value."),
    ("task: multiclas", 'Did you mean "multiclass"?'),
    ("task: [binary]", 'expected one of "binary", "multiclass", "multilabel".'),
    ("max_invalid: 5", "5 is outside the range of a share of the rows, 0 to 1. Write 0.05 or 5%."),
    ("max_unlabeled: .nan", "is not a finite number"),
    ("evidence: {confidence: 95}", "Write 0.95 or 95%."),
    ("evidence: {min_support: 2.5}", "expected a whole number"),
    ("evidence: {min_support: -1}", "greater than or equal to 0"),
    ("evidence: {allow: [low-support]}", 'Did you mean "low_support"?'),
    ("segments: [[a, a]]", "names a column twice"),
    ("require: [a]", "expected keys with values"),
    ("require: {g: []}", "require.g: expected at least one item."),
    ("filter: {split: !not train}", 'the YAML tag "!not" means nothing here'),
    ("score_threshold: 0.5", "a threshold needs a score"),
    ("columns: {prediction: label}", "cannot be both the label and the prediction"),
    ("columns: {label: prediction}", "cannot be both the label and the prediction"),
    ("columns: {score: label}", "cannot be both the label and the score"),
    ("columns: {weight: label}", "cannot be both the label and the weight"),
    ("baseline: {score: old}", "`score` with `score_threshold`"),
    ("baseline: {column: old, run: x}", "Give one of them."),
    ("history: hdfs://cluster/history", "must be a local folder"),
    ("history: https://me:secret@host/x", "no password"),
    ('history: "a\\0"', "null character"),
    ('history: "C:\\Users"', "Put text with backslashes in single quotes."),
    ("history: *.parquet", "quote text that starts with *"),
    ("\thistory: h", "Indent with spaces"),
    ("segments: [a, b", "from line 3"),
    ("---", "Remove the ---"),
    ("<<: 3", "needs a mapping"),
    ("[a]: b", "a key must be a word"),
    ("history: \x01", "is not plain text in UTF-8"),
    ("checks: [absent.yaml]", "there is no policy file absent.yaml"),
    ("checks: [~no_such_user/p.yaml]", "there is no policy file"),
]
# Each is what stands between the braces of a check.
CHECKS = [
    ("min: 0.5", 'the key "metric" is missing'),
    ("metric: recal, min: 0.5", 'Did you mean "recall"?'),
    ("metric: sensitivity, min: 0.5", 'is called "recall" here'),
    ("metric: TPR, min: 0.5", 'is called "recall" here'),
    ("metric: recall", "needs `min`, `max` or both"),
    ("metric: recall, min: , max: 1", '"min" has no value'),
    ("metric: recall, min: 0,8", "a point in decimals"),
    ("metric: recall, min:0.8", "a space after the colon"),
    ("metric: recall, min: 0.9, min: 0.1", 'the key "min" is repeated'),
    ("metric: recall, min: 80", "80 is outside the range of recall, 0 to 1. Write 0.8 or 80%."),
    ("metric: recall, min: 150%", "Choose a number inside it."),
    ("metric: mcc, min: -1.5", "-1 to 1"),
    ("metric: recall, min: nan", "is not a finite number"),
    ("metric: recall, max: inf", "is not a finite number"),
    ("metric: recall, min: true", "is not a finite number"),
    ("metric: recall, min: 0.9, max: 0.1", "Swap the bounds."),
    ("metric: recall, min: 0.5, min_support: 30", "It belongs under `evidence`."),
    ("metric: recall, min: 0.5, severity: warn", 'Did you mean "warning"?'),
    ("metric: recall, min: 0.5, segments: []", "at least one item"),
    ("metric: recall, min: 0.5, only: {}", "at least one item"),
    ("metric: recall, min: 0.5, only: {g: a}, segments: [g]", "Keep one."),
    ("metric: recall, min: 0.5, classes: [a]", "multiclass task"),
    ("metric: macro_f1, min: 0.5", "is for a multiclass task"),
    ("metric: roc_auc, min: 0.5", "`columns.score`"),
    ("metric: recall, min_ratio: 0.8", "need `against`"),
    ("metric: recall, against: overall, min: 0.8", "takes `min_ratio`"),
    ("metric: recall, against: overall, min_ratio: 1, min_difference: 0", "a check of its own"),
    ("metric: recall, against: overall, min_difference: -5", "Write -0.05 or -5%."),
    ("metric: recall, against: overall, max_ratio: -1", "0 or more"),
    ("metric: mcc, against: overall, min_ratio: 0.8", "Bound the difference."),
    ("metric: recall, against: White, min_ratio: 0.8", "A segment is written like {region: EU}."),
    ("metric: recall, against: highest, min_ratio: 0.8", "needs a segmentation"),
    ("metric: recall, against: baseline, min_ratio: 0.8", "there is no baseline"),
    ("metric: recall, against: {g: a}, segments: [h], min_ratio: 1", "its own segmentation"),
    ("metric: recall, against: {g: a}, only: {g: a}, min_ratio: 1", "the other segments"),
    ("metric: recall, min: 0.5, overrides: [{min: 0.4}]", 'the key "where" is missing'),
    ("metric: recall, min: 0.5, overrides: [{where: {g: a}}]", "needs `min` or `max`"),
    ("metric: recall, min: 0.5, overrides: [{where: {g: a}, min_ratio: 1}]", "and no other"),
    ("metric: recall, min: 0.5, overrides: [{where: {g: a}, min: 40}]", "Write 0.4 or 40%."),
    ("metric: recall, min: 0.5, overrides: [{where: {g: a}, max: 0.4}]", "Give the override both bounds"),
    ("metric: recall, min: 0.5, overrides: [{where: {g: a}, min: 0, until: 2027-02-30}]", "is not a date"),
]


def refusal(project, text):
    project.write("config.yaml", text)
    return " ".join(project.command("validate").expect(2).stderr.split())


@pytest.mark.parametrize(("line", "words"), KEYS)
def test_a_mistake_in_a_key(project, line, words):
    message = refusal(project, f"# A comment.\ninput: a.parquet\n{line}")
    assert "config.yaml, line 3" in message
    assert words in message
    assert "secret" not in message


@pytest.mark.parametrize(("check", "words"), CHECKS)
def test_a_mistake_in_a_check(project, check, words):
    project.write("policy.yaml", "- {metric: f1, min: 0.5}\n- {metric: f2, min: 0.5}\n")
    message = refusal(project, f"checks:\n  - policy.yaml\n  - {{{check}}}\n")
    assert "config.yaml, line 3" in message
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("task: multiclass\npositive: a", "line 2: positive: this is for a binary task only"),
        ("task: multiclass\nscore_threshold: 0.5", "line 2: score_threshold: this is for a binary task only"),
        ("columns: {prediction: p, score: s}\nscore_threshold: 0.5", "line 2: score_threshold: this and `columns"),
        ("require:\n  g:\n    - a\n    -\n", "line 4: an item of the list is empty"),
        ("input: a\n# caf\xe9".encode("latin-1"), "line 2 is not plain text in UTF-8"),
        ('input: "\\U99999999"', "an escape that is no character"),
        ("- {metric: recall, min: 0.5}", "name it under `checks:`"),
        ("", "no check of severity error"),
        ("checks: [{metric: recall, min: 0.5, severity: warning}]", "no check of severity error"),
        ("input: &loop [*loop]", "an alias holds itself"),
        pytest.param("input: " + "[" * 600, "nests too deeply", id="deep"),
        pytest.param("#" * 1_000_001, "larger than 1 MB", id="large"),
        pytest.param(f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 200}]", "Use fewer YAML aliases.", id="a long alias"),
    ],
)
def test_a_mistake_in_the_file_as_a_whole(project, text, words):
    assert words in refusal(project, text)


def test_aliases_cannot_multiply_without_end(project, monkeypatch):
    monkeypatch.setattr(document, "MAX_VALUES", 1000)
    levels = [f"k{n}: &k{n} [{f'*k{n - 1}, ' * 9}]" for n in range(1, 30)]
    assert "Use fewer YAML aliases." in refusal(project, "\n".join(["k0: &k0 x", *levels]))


def test_policy_files_cannot_multiply_without_end(project, monkeypatch):
    monkeypatch.setattr(load, "MAX_CHECKS", 5)
    project.write("p.yaml", "- {metric: f1, min: 0.5}\n" * 2)
    assert "line 4: there are more than 5 checks" in refusal(project, "checks:\n" + "  - p.yaml\n" * 9)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("- metric: f1\n  min: 0.5\n- metric: recall\n  min: 80\n", "rules/p.yaml, line 4: checks.min: 80 is outside"),
        ("- metric: f1\n  min: 0.5\n  min: 0.1\n", 'rules/p.yaml, line 3: the key "min" is repeated'),
        ("- other.yaml\n", 'rules/p.yaml, line 1: checks: "other.yaml" is not a check'),
        ("# Nothing yet.\n", "rules/p.yaml (config.yaml, line 3) must hold a list of checks"),
        ("checks:\n- {metric: f1, min: 0.5}\n", "must hold a list of checks"),
    ],
)
def test_a_mistake_in_a_policy_file(project, policy, words):
    project.write("rules/p.yaml", policy)
    assert words in refusal(project, "checks:\n  - {metric: f1, min: 0.5}\n  - rules/p.yaml\n")


def test_a_mistake_in_a_mapping_is_placed_by_its_position():
    with pytest.raises(InputError, match=r"^the config: checks\[1\]\.min: expected a number"):
        evaluate(outcomes(tp=1), {"checks": [{"metric": "f1", "min": 0.5}, {"metric": "f1", "min": True}]})
