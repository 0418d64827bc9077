import pytest

from tests.support import joined, outcomes

pytestmark = pytest.mark.usefixtures("quick_judge")

NO_WORSE = [{"metric": "recall", "against": "baseline", "min_difference": -0.02}]
EXTRAS = {"score": 0.6, "weight": 2, "age": 35}


def count_earlier(project):
    table = joined(*(outcomes(tp=9, fn=1, g=name, **EXTRAS) for name in ("stays", None, "goes")))
    project.configure(table, segments=["g", "band"], derive={"band": {"column": "age", "bins": [30]}})
    project.command("run", "-o", "earlier").expect(0)


@pytest.fixture
def earlier(prepared):
    return prepared(count_earlier)


def standings(report):
    return {item["segment"].get("g", "all"): (item["status"], item["reason"]) for item in report["findings"]}


def test_segments_that_appear_or_vanish_are_missing(earlier):
    table = joined(*(outcomes(tp=9, fn=1, g=name) for name in ("stays", None, "comes")))
    earlier.configure(table, segments=["g"], checks=NO_WORSE).command("run", "--baseline", "earlier").expect(3)
    report, passed, missing = earlier.json(), ("passed", None), ("inconclusive", "missing")
    assert standings(report) == {"all": passed, "stays": passed, None: passed, "comes": missing, "goes": missing}
    assert (report["baseline"]["appeared"], report["baseline"]["vanished"]) == ([{"g": "comes"}], [{"g": "goes"}])


def test_a_drop_fails_for_run_and_for_judge(earlier):
    table = joined(outcomes(tp=7, fn=3, g="stays"), outcomes(tp=10, g=None), outcomes(tp=10, g="goes"))
    earlier.configure(table, segments=["g"], checks=NO_WORSE, baseline={"run": "earlier"}).command("run").expect(1)
    (failed,) = [item for item in earlier.json()["findings"] if item["status"] != "passed"]
    assert (failed["segment"], failed["value"]) == ({"g": "stays"}, pytest.approx(-0.2))
    earlier.command("judge", "reports", "-o", "judged").expect(1)
    assert earlier.json("judged/report.json")["findings"] == earlier.json()["findings"]


def test_a_baseline_may_have_another_threshold(earlier):
    earlier.configure(columns={"score": "score"}, score_threshold=0.5, checks=NO_WORSE)
    earlier.command("run", "--baseline", "earlier").expect(0)
    assert earlier.json()["findings"][0]["value"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ({"task": "multiclass"}, "`task`"),
        ({"positive": 0}, "`positive`"),
        ({"columns": {"weight": "weight"}}, "`columns.weight`"),
        ({"segments": ["band"], "derive": {"band": {"column": "age", "bins": [40]}}}, "`derive.band`"),
        ({"segments": ["age"]}, 'did not count rows by "age"'),
        ({"columns": {"score": "score"}, "checks": [NO_WORSE[0] | {"metric": "roc_auc"}]}, "did not count scores"),
    ],
)
def test_a_baseline_that_counted_something_else_is_refused(earlier, config, phrase):
    earlier.configure(**{"checks": NO_WORSE} | config).command("run", "--baseline", "earlier").expect(2, phrase)


def test_the_baseline_is_never_the_output(earlier):
    earlier.command("run", "--baseline", "earlier", "-o", "earlier/").expect(2, "also the baseline")
    earlier.command("run", "--baseline=earlier", "-oearlier", "--bogus").expect(2, "--bogus")
    earlier.configure(output="earlier", baseline={"run": "./earlier"}).command("run").expect(2, "also the baseline")
    earlier.write("config.yaml", "output: earlier\nbaseline:\n  run: earlier\n segments: [g\n")
    earlier.command("run").expect(2, "config.yaml")
    assert earlier.json("earlier/report.json")["verdict"] == "passed"


def test_a_misspelt_baseline_costs_the_output_its_verdict_and_not_its_counts(earlier):
    earlier.configure(segments=["g"], checks=NO_WORSE, output="earlier")
    earlier.command("run", "--baseline", "earlir").expect(2, "earlir")
    assert earlier.json("earlier/report.json")["verdict"] == "error"
    assert [path.name for path in (earlier.folder / "earlier").glob("[!.]*.*")] == ["report.json"]
    earlier.command("run", "--baseline", "earlyer").expect(2, "earlyer")
    earlier.command("run", "--baseline", "earlier/.earlier").expect(0)


def test_a_retry_is_not_compared_with_itself(project):
    project.configure(outcomes(tp=3), history="history").command("run", "--run-id", "mon").expect(0)
    project.command("run", "--run-id", "mon", "--baseline", "history/mon").expect(2, "the entry that this run replaces")
    assert (project.json()["verdict"], project.json("history/mon/report.json")["verdict"]) == ("error", "passed")
