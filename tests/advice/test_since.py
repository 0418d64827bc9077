"""`discover --since` and `--where`."""

import numpy as np
import polars as pl
import pytest

from tests.benchmarks import causes
from tests.support import joined, outcomes

FLAGS = "--as-of", "2026-03-08", "--since", "2026-03-01"
WINDOW = {"column": "day", "days": 1}
USUAL = {"android": (60, 40), "ios": (810, 90)}


def nights(before, now):
    """Brazil's hits and misses by device, beside a country that does not change."""
    frames = []
    for day, devices in (("2026-03-01", before), ("2026-03-08", now)):
        frames += [
            outcomes(tp=tp, fn=fn, tn=50, device=name, country="BR", day=day) for name, (tp, fn) in devices.items()
        ]
        frames.append(outcomes(tp=850, fn=150, tn=50, device="ios", country="US", day=day))
    return joined(*frames).with_columns(batch=pl.col("day").str.slice(-1) + "b")


def explained(project, table, *flags, **config):
    project.configure(table, window=WINDOW, **config).command("discover", *FLAGS, *flags).expect(0)
    return project.json("reports/discover.json")


@pytest.mark.parametrize(
    ("now", "segment", "mix", "within"),
    [
        ({"android": (360, 240), "ios": (360, 40)}, {"device": "android"}, -0.15, 0),
        ({"android": (10, 90), "ios": (810, 90)}, {"device": "android"}, 0, -0.05),
        (USUAL | {"web": (87 * 5, 113 * 5)}, {"device": "web"}, -0.2175, 0),
        ({"android": (45, 55), "ios": (675, 225)}, {}, 0, -0.15),
    ],
)
def test_a_shift_in_the_mix_is_told_from_a_worse_model(project, now, segment, mix, within):
    found = explained(project, nights(USUAL, now), "--where", "country=BR")
    assert [(each["segment"], each["mix"], each["within"]) for each in found["segments"]] == [
        (segment, pytest.approx(mix), pytest.approx(within))
    ]
    (change,) = found["changes"]
    assert change["value"] - change["before"] == pytest.approx(mix + within)
    assert ("mostly a shift in the mix" in found["summary"]) == bool(mix)
    assert {"batch", "day", "country"} == set(found["left_out"])
    assert found["summary"] in (project.folder / "reports/discover.html").read_text(encoding="utf-8")


def test_a_shift_inside_one_country_is_not_that_countrys_fall(project):
    found = explained(project, nights(USUAL, {"android": (360, 240), "ios": (360, 40)}))["segments"]
    assert found[0]["segment"] == {"device": "android"}
    assert sum(each["mix"] for each in found) == pytest.approx(-0.075, abs=0.01)
    assert all(abs(each["within"]) < 0.01 for each in found)


def test_two_causes_are_each_given_their_own_part(project):
    before = {"android": (600, 400), "ios": (7200, 800), "web": (900, 100)}
    now = {"android": (2400, 1600), "ios": (4500, 500), "web": (400, 600)}
    found = explained(project, nights(before, now), "--where", "country=BR")["segments"]
    assert [each["segment"]["device"] for each in found[:2]] == ["android", "web"]
    assert [(each["mix"], each["within"]) for each in found[:2]] == [
        (pytest.approx(-0.09, abs=0.015), pytest.approx(0)),
        (pytest.approx(0, abs=0.015), pytest.approx(-0.05)),
    ]
    assert sum(each["mix"] + each["within"] for each in found) == pytest.approx(-0.14)


def test_a_crossing_that_got_worse_is_not_lost_behind_a_larger_mix():
    weak, crossing = causes.RATES - 0.3 * causes.CODES["plan"], causes.ANDROID & causes.BRAZIL
    now = causes.SHARES * (1 + 3 * causes.CODES["plan"]), weak - 0.15 * crossing
    found = causes.causes_of([(causes.SHARES, weak), now], 50_000, np.random.default_rng(0)).causes
    assert [each.segment for each in found] == [{"plan": "1"}, causes.CROSSING]


def test_unchanged_nights_have_no_cause(project):
    found = explained(project, nights(USUAL, USUAL))
    assert (found["segments"], found["changes"][0]["mostly"]) == ([], None)


def test_each_class_is_explained_and_weights_count(project):
    table = nights(USUAL, {"android": (10, 90), "ios": (810, 90)}).with_columns(w=2.5)
    found = explained(project, table, "--where", "country=BR", task="multiclass", columns={"weight": "w"})["segments"]
    assert [(each["class"], each["within"], each["support"]) for each in found] == [("1", pytest.approx(-0.05), 100)]


def test_a_few_bad_clusters_are_no_cause(project):
    rng, people = np.random.default_rng(0), np.arange(400)
    right = np.where(people < 200, people % 10 != 0, people % 5 != 0)
    table = pl.DataFrame({"person": people, "prediction": right.astype(int), "device": rng.choice(["a", "b"], 400)})
    table = table.with_columns(label=1, day=pl.Series(np.where(people < 200, "2026-03-01", "2026-03-08")))
    table = table.filter(pl.col("person") % 200 < 60).join(pl.DataFrame({"n": range(50)}), how="cross").drop("n")
    assert explained(project, table, "--column", "device")["segments"]
    assert not explained(project, table, "--column", "device", columns={"cluster": "person"})["segments"]


@pytest.mark.parametrize(
    ("flags", "config", "phrases"),
    [
        (FLAGS, {"window": None}, ["--since", "`window`"]),
        ((*FLAGS[:3], "2026-03-08"), {}, ["must be before"]),
        ((*FLAGS[:3], "March"), {}, ["--since", "not a date"]),
        ((*FLAGS[:3], "2026-03-02"), {}, ["--since 2026-03-02", "no rows"]),
        ((*FLAGS, "--where", "country=Br"), {}, ['"country=Br" has no rows', '"country=BR"']),
        ((*FLAGS[:2], "--where", "country=US,device=android"), {}, ["has no rows", '"country=BR, device=android"']),
        ((*FLAGS, "--where", "contry=BR"), {}, ["--where", '"country"']),
        ((*FLAGS, "--where", "tags=BR"), {}, ["--where", "holds lists"]),
        ((*FLAGS, "--where", "BR"), {}, ["--where", "equals sign"]),
        ((*FLAGS, "--where", "country=BR"), {"filter": {"country": "US"}}, ["`filter` keeps only", '"US"']),
    ],
)
def test_bad_input_is_refused_with_its_cause(project, flags, config, phrases):
    project.configure(nights(USUAL, USUAL).with_columns(tags=pl.concat_list("country")), **{"window": WINDOW} | config)
    project.command("discover", *flags).expect(2, *phrases)


@pytest.mark.parametrize("name", causes.PLANTED)
def test_a_planted_cause_comes_first_with_its_kind(name):
    assert causes.missed(name, 10_000, 10) <= 0.1


@pytest.mark.parametrize("name", causes.UNCHANGED)
def test_simulated_nights_without_a_cause_seldom_get_one(name):
    assert causes.false_causes(name, 3_000, 40) <= 0.05
