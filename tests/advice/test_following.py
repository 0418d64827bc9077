"""Each piece of advice is applied to the config that it came from."""

import html
import re
import shlex

import numpy as np
import polars as pl
import pytest
import yaml

from segmentgate.tune.remedy import remedy
from tests.support import gate, joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")
SCORED = {"columns": {"score": "s"}, "segments": ["g"]}
BOTH = [{"metric": "recall", "min": 0.85}, {"metric": "precision", "min": 0.85}]
AWKWARD = ["<<", "NO", "a: [b], #c", "null", "two\nlines", pytest.param("x" * 2000, id="long")]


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


def config_of(project):
    return yaml.safe_load((project.folder / "config.yaml").read_text(encoding="utf-8"))


def follow(project, snippet, told=""):
    """Paste the snippet in place of the config's own keys, take the further steps that were `told`, and run."""
    config = {key: value for key, value in config_of(project).items() if key not in yaml.safe_load(snippet)}
    told = " ".join(told.split())
    for section, key in re.findall(r"(?:Remove|and) `(\w+)\.(\w+)`", told):
        del config[section][key]
    for section, key, value in re.findall(r"Set `(\w+)\.(\w+): (.*?)`", told):
        config[section][key] = yaml.safe_load(value)
    project.write("config.yaml", yaml.safe_dump(config) + snippet)
    return project.command("run", *shlex.split(" ".join(re.findall("`(--baseline .*?)`", told))))


def add(project, snippet):
    """Add the snippet's items under the config's keys, and run."""
    config = config_of(project)
    for key, items in yaml.safe_load(snippet).items():
        assert not any(item in list(config.get(key, ())) for item in items)
        config[key] = config.get(key, {}) | items if isinstance(items, dict) else [*config.get(key, ()), *items]
    project.write("config.yaml", yaml.safe_dump(config))
    return project.command("run")


def with_a_weak_group(name):
    return joined(population({"a": 0.3, "b": 0.3}), population({name: 0.3}, 40, gap=0.1))


def with_overrides(**more):
    overrides = [{"where": {"g": "c"}, "min": 0.84} | more]
    return {"checks": [check | {"overrides": overrides} for check in BOTH]}


@pytest.mark.parametrize(
    ("table", "config", "phrase"),
    [
        (population({"a": 0.3, "b": 0.3}, gap=0.1), {}, "set `min: 0."),
        (population({"a": 0.3}, gap=0.1), {"checks": [BOTH[0] | {"name": "x"}, {"metric": "fpr", "max": 0}]}, "set"),
        (with_a_weak_group("c"), {}, "give g=c an override"),
        (with_a_weak_group("c"), {"checks": [each | {"segments": ["overall", "g"]} for each in BOTH]}, "give g=c"),
        (with_a_weak_group(None), {}, "give g=(null) an override"),
        (with_a_weak_group("c"), with_overrides(reason="New.", until="2999-01-01"), "in the override for g=c"),
        (with_a_weak_group("c"), with_overrides(until="2000-01-01"), "give g=c an override"),
        (joined(population({"a": 0.3}), population({"c": 0.3}, 4)), {"evidence": {"min_support": 9}}, "allow low_s"),
        (joined(population({"a": 0.3}), population({"c": 0.3}, 8)), {"evidence": {"min_support": None}}, "min_supp"),
        (joined(population({"a": 0.3}), population({"c": 0.3}, 1)), {}, "allow undefined"),
        (population({"a": 0.3, "b": 0.3}, gap=0.22), {"evidence": {"decide_by": "interval"}}, "`min: 0."),
        (
            population({"a": 0.1, "b": 0.5}),
            {"checks": [{"metric": "f1", "min": 0.8}, {"metric": "fpr", "against": {"g": "a"}, "max_difference": 0}]},
            "f1 >= 0.8",
        ),
    ],
)
def test_where_nothing_passes_the_smallest_change_opens_a_threshold(project, table, config, phrase):
    told = project.configure(table, **SCORED | {"checks": BOTH} | config).command("tune").expect(1).stdout
    found = project.json("reports/tune.json")["remedy"]
    assert phrase in found["changes"][0]
    assert found["snippet"] in told
    assert all(check.get("min") != 0 for check in yaml.safe_load(found["snippet"])["checks"])
    follow(project, found["snippet"]).expect(0)


@pytest.mark.parametrize(
    ("found", "changes"),
    [
        ((90, 90, 90, 42), {"min": 0.78, "overrides": [{"where": {"g": "3"}, "min": 0.42}]}),
        ((80, 82, 81, 41), {"min": 0.71, "overrides": [{"where": {"g": "3"}, "min": 0.41}]}),
        ((80, 82, 81, 77), {"min": 0.77}),
    ],
)
def test_one_far_segment_does_not_drag_down_the_bound_of_the_others(found, changes):
    table = joined(*(outcomes(tp=hits, fn=100 - hits, g=str(at)) for at, hits in enumerate(found)))
    missed = gate(table, segments=["g"], checks=BOTH[:1])
    checks = yaml.safe_load(remedy(missed._assessment, 0.5).snippet)["checks"]
    assert checks == [BOTH[0] | changes]
    assert gate(table, segments=["g"], checks=checks).verdict == "passed"


def test_no_remedy_has_a_bound_that_any_model_meets(project):
    table = joined(population({"a": 0.3}), pl.DataFrame({"g": list("bcd"), "label": 0, "s": 2.0}))
    project.configure(table, checks=[{"metric": "accuracy", "min": 0.8}], **SCORED).command("tune").expect(1)
    assert project.json("reports/tune.json")["remedy"] is None


def test_a_tiny_segment_does_not_have_the_remedy_flag_everyone(project):
    tiny = pl.DataFrame({"g": "tiny", "label": [0, 0, 1], "s": [-1.0, -1.0, -1.0]})
    checks = [{"metric": "precision", "min": 0.3}, {"metric": "fpr", "max": 0.1}]
    checks.append({"metric": "recall", "min": 0.8, "segments": ["overall"]})
    table = joined(population({"a": 0.3, "b": 0.3}, gap=0.15), tiny)
    project.configure(table, checks=checks, **SCORED).command("tune").expect(1)
    found = project.json("reports/tune.json")["remedy"]
    assert 0.2 < (table["s"] >= found["threshold"]).mean() < 0.7
    follow(project, found["snippet"]).expect(0)


@pytest.mark.parametrize("segments", [["g"], ["g", ["g", "half"]]])
def test_two_overrides_come_before_a_lower_floor_for_all(project, segments):
    weak = population({"c": 0.4}, 200), population({"d": 0.2}, 200)
    table = joined(population({"a": 0.3, "b": 0.3}, 1000), *weak).with_columns(half=pl.int_range(pl.len()) // 2 % 2)
    project.configure(table, checks=BOTH, **SCORED | {"segments": segments}).command("tune").expect(1)
    snippet = project.json("reports/tune.json")["remedy"]["snippet"]
    checks = yaml.safe_load(snippet)["checks"]
    assert [check["min"] for check in checks] == [0.85, 0.85]
    assert {each["where"]["g"] for check in checks for each in check.get("overrides", ())} <= {"c", "d"}
    follow(project, snippet).expect(0)


@pytest.mark.parametrize(("gap", "meets"), [(0.3, True), (0.12, False)])
def test_a_pass_for_lack_of_proof_is_avoided_or_named(project, gap, meets):
    table = joined(population({"a": 0.3}, 2000), population({"c": 0.3}, 30, gap=gap))
    evidence = {"decide_by": "interval", "allow": ["uncertain"]}
    told = project.configure(table, checks=BOTH, evidence=evidence, **SCORED).command("tune").expect(0).stdout
    page = (project.folder / "reports/tune.html").read_text(encoding="utf-8")
    assert ("whole policy passes" in page, "lack of proof" not in told) == (meets, meets)
    follow(project, re.match("Use (.*)", told)[1]).expect(0)
    assert all(each["value"] >= 0.85 for each in project.json()["findings"]) == meets


def test_the_page_says_that_a_remedy_replaces_the_flags(project):
    project.configure(with_a_weak_group("c"), checks=BOTH[:1], **SCORED)
    project.command("tune", "--min", "precision=0.85").expect(1)
    assert "Leave out --min" in (project.folder / "reports/tune.html").read_text(encoding="utf-8")
    follow(project, project.json("reports/tune.json")["remedy"]["snippet"]).expect(0)


@pytest.mark.parametrize("name", AWKWARD)
def test_an_override_can_name_any_column_and_value(project, name):
    table = with_a_weak_group(name).rename({"g": name})
    project.configure(table, checks=BOTH, **SCORED | {"segments": [name]}).command("tune").expect(1)
    follow(project, project.json("reports/tune.json")["remedy"]["snippet"]).expect(0)
    assert [each["override"]["where"] for each in project.json()["findings"] if each["override"]] == [{name: name}]


@pytest.mark.parametrize("name", ["g", "<<"])
@pytest.mark.parametrize(
    "checks",
    [BOTH, [{"metric": "selection_rate", "against": "highest", "min_ratio": 0.9}, {"metric": "f1", "min": 0.8}]],
)
def test_a_threshold_for_each_value_passes_where_no_single_one_does(project, checks, name):
    table = population({"NO": 0.1, "b: c": 0.35, None: 0.6}).rename({"g": name})
    project.configure(table, checks=[*checks, {"metric": "fpr", "max": 0.3}], **SCORED | {"segments": [name]})
    project.command("tune").expect(1)
    told = project.command("tune", "--by", name).expect(0).stdout
    assert "unlawful" in told
    findings = (project.folder / "reports/tune.html").read_text(encoding="utf-8").partition('id="checks"')[2]
    assert re.search(r"(\d+) of \1 findings passed", findings)
    page = (project.folder / "reports/tune.html").read_text(encoding="utf-8")
    assert "<h1>Use a threshold for each" in page
    assert yaml.safe_load(html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1])) == yaml.safe_load(
        re.match("Use (.*)", told)[1]
    )
    follow(project, re.match("Use (.*)", told)[1]).expect(0)


def test_no_value_gets_a_threshold_that_flags_nearly_all_its_rows(project):
    table = joined(population(dict.fromkeys("abc", 0.4), 2000), population({"low": 0.3}, 400))
    table = table.filter((pl.col("label") == 0) | (pl.int_range(pl.len()) % 10 == 1))
    project.configure(table, checks=[{"metric": "recall", "min": 0.4}], **SCORED).command("tune", "--by", "g").expect(0)
    thresholds = project.json("reports/tune.json")["recommended"]["values"]
    flagged = table.group_by("g").agg((pl.col("s") >= pl.col("g").replace_strict(thresholds)).mean())
    assert flagged["s"].max() <= 0.5


@pytest.mark.parametrize(("floor", "warns"), [(0.95, True), (0.1, False)])
def test_it_says_when_only_flagging_nearly_everything_passes(project, floor, warns):
    project.configure(population({"a": 0.3}), checks=[{"metric": "selection_rate", "min": floor}], **SCORED)
    assert ("Nearly every row is flagged" in project.command("tune").expect(0).stdout) == warns


def test_thresholds_can_go_by_bins_that_are_no_segmentation(project):
    table = population({"a": 0.1, "b": 0.6}).with_columns(age=pl.col("g").replace_strict({"a": 20, "b": 70}))
    derive = {"band": {"column": "age", "bins": [30]}}
    told = project.configure(table, checks=BOTH, derive=derive, **SCORED).command("tune", "--by", "band").expect(0)
    follow(project, re.match("Use (.*)", told.stdout)[1]).expect(0)


@pytest.mark.parametrize(("column", "phrase"), [("s", "limit of 30"), ("Label", "label"), ("gg", '"g"')])
def test_a_column_that_cannot_choose_thresholds_is_refused(project, column, phrase):
    project.configure(population({"a": 0.3}), **SCORED).command("tune", "--by", column).expect(2, phrase)


def test_a_lone_floor_on_recall_does_not_have_it_flag_everything(project):
    table = population({"a": 0.3}, 2000, gap=0.15).with_columns(pl.col("s").cast(pl.Float32), answer=pl.lit("Y"))
    config = {"columns": {"score": "s", "prediction": "answer"}, "recode": {"prediction": {"Y": "1"}}}
    told = (
        project.configure(table, checks=[{"metric": "recall", "min": 0.8}], **config).command("tune").expect(0).stdout
    )
    threshold = project.json("reports/tune.json")["recommended"]
    assert threshold == round(threshold, 2)
    assert (table["s"] >= threshold).mean() < 0.8
    assert table.filter(label=1).select((pl.col("s") >= threshold).mean()).item() >= 0.9
    follow(project, re.match("Use (.*)", told)[1], told).expect(0)


def test_a_nightly_job_is_tuned_against_its_last_run(project):
    gain = {"metric": "accuracy", "against": "baseline", "min_difference": -0.1}
    config = SCORED | {"score_threshold": 0.6, "history": "history", "baseline": {"history": 7}}
    project.configure(population({"a": 0.3}), checks=[*BOTH, gain], **config)
    project.command("tune").expect(2, "no run before", "--baseline")
    for day in (1, 2):
        project.write(f"{day}.parquet", population({"a": 0.3}, 200 + day))
        project.command("run", f"{day}.parquet", "--as-of", f"2020-01-0{day}", "--run-id", f"n{day}")
    told = project.command("tune").expect(0).stdout
    assert project.json("reports/tune.json")["run"]["config"]["history"].endswith("history")
    assert "Since the run" not in (project.folder / "reports/tune.html").read_text(encoding="utf-8")
    assert "n2 --accept" in project.json("reports/tune.json")["further_steps"][0]
    follow(project, re.match("Use (.*)", told)[1], *project.json("reports/tune.json")["further_steps"]).expect(0)


@pytest.mark.parametrize("answer", [{"score_threshold": 0.6}, {"columns": {"score": "s", "prediction": "answer"}}])
def test_a_baseline_in_its_own_table_does_not_move_with_the_model(project, answer):
    table = population({"a": 0.3}).with_row_index("id").with_columns(answer=(pl.col("s") >= 0.6).cast(pl.Int8))
    project.write("old.parquet", table)
    config = answer | {"columns": {"score": "s", "id": "id"} | answer.get("columns", {})}
    gain = {"metric": "accuracy", "against": "baseline", "min_difference": 0.1}
    project.configure(table, checks=[gain], baseline={"input": "old.parquet"}, **config)
    told = project.command("tune").expect(0).stdout
    follow(project, re.match("Use (.*)", told)[1], told).expect(0)


@pytest.mark.parametrize("name", [*AWKWARD, "overall"])
@pytest.mark.parametrize("weak", ["y", 7.5])
def test_discovers_snippet_puts_its_segments_under_the_gate(project, name, weak):
    sound = outcomes(tp=380, fn=20, g="a", other="x")
    if weak != "y":
        sound = sound.with_columns(other=pl.int_range(pl.len()) / 100)
    table = joined(sound, outcomes(tp=50, fn=100, g="a", other=weak))
    check = {"metric": "recall", "only": {"g": "a"}, "min": 0.5}
    project.configure(table.rename({"other": name}), checks=[check]).command("discover").expect(0)
    found = project.json("reports/discover.json")
    add(project, found["snippet"]).expect(1)
    failed = [each["segment"] for each in project.json()["findings"] if each["status"] == "failed"]
    assert failed == [each["segment"] for each in found["segments"]]


@pytest.mark.parametrize(
    "check",
    [
        {"min": 0.7},
        {"min": 0.7, "segments": ["overall"]},
        {"against": {"c0": "good"}, "min_ratio": 0},
        {"min": 0.7, "severity": "warning"},
    ],
)
def test_discovers_snippet_covers_all_that_it_lists(project, check):
    columns = [f"c{number}" for number in range(14)]
    sound = dict.fromkeys(columns, "good")
    table = joined(outcomes(tp=9000, **sound), *(outcomes(tp=20, fn=80, **sound | {name: "bad"}) for name in columns))
    project.configure(table, checks=[{"metric": "recall"} | check]).command("discover", "--depth", 1).expect(0)
    add(project, project.json("reports/discover.json")["snippet"]).expect(1)
    failed = {tuple(each["segment"]) for each in project.json()["findings"] if each["status"] == "failed"}
    assert failed == {(name,) for name in columns}


def two_weak_groups():
    sound = outcomes(tp=950, fn=50, g="a", age=50)
    return joined(sound, outcomes(tp=50, fn=100, g="b", age=50), outcomes(tp=50, fn=100, g="a", age=20))


def test_discovers_snippet_repeats_nothing_that_the_config_has(project):
    config = {"derive": {"band": {"column": "age", "bins": [30]}}, "segments": ["band"]}
    project.configure(two_weak_groups(), **config).command("discover", "--depth", 1).expect(0)
    add(project, project.json("reports/discover.json")["snippet"]).expect(1)
    assert config_of(project)["segments"] == ["band", "g"]
    assert "already fails them" in project.command("discover", "--depth", 1).expect(0).stdout


@pytest.mark.parametrize(
    ("check", "fails"),
    [
        ({"min": 0.3}, False),
        ({"against": "overall", "min_ratio": 0.2}, False),
        ({"min": 0.8, "overrides": [{"where": {"g": "b"}, "severity": "warning"}]}, False),
        ({"min": 0.8}, True),
        ({"against": "highest", "min_ratio": 0.8}, True),
    ],
)
def test_discover_says_that_the_config_fails_a_segment_only_if_it_does(project, check, fails):
    table = joined(outcomes(tp=950, fn=50, g="a"), outcomes(tp=50, fn=100, g="b"))
    told = project.configure(table, segments=["g"], checks=[{"metric": "recall"} | check]).command("discover").stdout
    assert ("already fails them" in told) == fails
    project.command("run").expect(int(fails))
    if not fails:
        add(project, project.json("reports/discover.json")["snippet"]).expect(1)


@pytest.mark.parametrize(("hits", "misses"), [(500, 500), (8700, 1300)])
def test_discovers_check_fails_the_weak_segment_and_not_a_small_one_by_chance(project, hits, misses):
    small = outcomes(tp=12, fn=4, g="small"), outcomes(tn=5, g="no positives")
    table = joined(outcomes(tp=18_000, fn=2_000, g="a"), outcomes(tp=hits, fn=misses, g="b"), *small)
    project.configure(table, checks=[]).command("discover").expect(0)
    add(project, project.json("reports/discover.json")["snippet"]).expect(1)
    assert [each["segment"] for each in project.json()["findings"] if each["status"] == "failed"] == [{"g": "b"}]


def test_the_snippet_of_a_search_inside_a_segment_fails_just_what_it_found(project):
    inside = outcomes(tp=980, fn=20, eu=True, g="a"), outcomes(tp=800, fn=200, eu=True, g="b")
    table = joined(*inside, outcomes(tp=600, fn=400, eu=False, g="a"), outcomes(tp=700, fn=300, eu=False, g="b"))
    project.configure(table).command("discover", "--where", "EU=True").expect(0)
    found = project.json("reports/discover.json")
    assert [(each["segment"], each["rest"]) for each in found["segments"]] == [({"g": "b"}, 0.98)]
    add(project, found["snippet"]).expect(1)
    failed = [each["segment"] for each in project.json()["findings"] if each["status"] == "failed"]
    assert failed == [{"eu": "true", "g": "b"}]


def test_discover_says_what_a_stored_baseline_lacks(project):
    project.configure(two_weak_groups()).command("run", "-o", "old").expect(0)
    check = {"metric": "recall", "against": "baseline", "min_difference": 0}
    told = project.configure(checks=[check], baseline={"run": "old"}).command("discover", "--depth", 1).expect(0).stdout
    assert "the `segments` that it has now" in told
    project.configure(checks=[check | {"segments": ["overall"]}], baseline={"run": "old"})
    add(project, project.json("reports/discover.json")["snippet"]).expect(1)
    failed = [each["segment"] for each in project.json()["findings"] if each["status"] == "failed"]
    assert sorted(failed, key=str) == [{"age": "20"}, {"g": "b"}]


@pytest.mark.parametrize("name", AWKWARD)
def test_inits_draft_passes_whatever_the_names(project, name):
    table = joined(outcomes(90, 10, 10, 90, g="NO"), outcomes(80, 20, 20, 80, g="a: b")).rename({"g": name})
    project.write("t.parquet", table)
    project.command("init", "t.parquet").expect(0)
    assert config_of(project)["segments"] == [name]
    project.command("run").expect(0)
