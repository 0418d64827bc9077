"""Years of a nightly job, judged on counts by the gate's own code. Seeded.

The pools are tried on 200 segments with 20 positives each, and the whole job on feeds whose volume varies.

Only a night on which some pool looks bad can raise an alarm, so the others are not judged. That sieve is over a
hundred times looser than the gate.
"""

from dataclasses import replace
from datetime import date, timedelta
from itertools import product

import numpy as np
import polars as pl
from scipy.stats import binom

from segmentgate.config.load import Settings
from segmentgate.counting.engines import count
from segmentgate.gate.decision import decide, polars_judge
from segmentgate.gate.measured_checks import measure_check
from segmentgate.gate.nights.monitor import aligned
from segmentgate.gate.nights.repeats import rows_repeated
from segmentgate.gate.nights.volumes import NIGHTS, Volumes
from segmentgate.gate.nights.worsening import is_below
from segmentgate.gate.origin import TELLING_ROWS
from segmentgate.gate.proofs import EXPECTED_SUPPORT
from segmentgate.metrics.intervals import Level, binomial
from segmentgate.metrics.measurements import Measurements
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from tests.benchmarks.coverage import cells_of

SEGMENTS, POSITIVES, FLOOR, YEAR = 200, 20, 0.8, 365
SIZES = [1, 2, 4, 8, 16, 32, 64]
# The first segment is the reference, and the second the one that falls.
CASES = {
    "recall at a floor of 0.8": ({"min": FLOOR}, FLOOR, FLOOR, 1e-5),
    "recall at 0.8 times a named segment's 0.95": ({"against": {"g": 0}, "min_ratio": FLOOR}, 0.95, 0.76, 1e-4),
}
_FLOOR_CASE = next(iter(CASES))
_NIGHTS_AT_ONCE = 250
_REGIONS, _FIRST_WEEKS = 12, 21
# Each region's rows on a weekday, and its share of positives.
FEEDS = {
    "5 to 5,000, 20% positive": (np.geomspace(5, 5_000, _REGIONS), 0.2),
    "120 each, 50% positive": (120, 0.5),
    "50 to 20,000, 0.5% positive": (np.geomspace(50, 20_000, _REGIONS), 0.005),
    "1,000 each, 0.5% to 10% positive": (1_000, np.geomspace(0.005, 0.1, _REGIONS)),
}
# The coefficients of variation of a gamma factor for the day, and of one for each region on that day.
SPREADS = {"Poisson": (0, 0), "overdispersed": (0.15, 0.3)}
WEEKENDS = (1, 0.5, 0.1)


def pooled(found):
    """From counts by night and segment, those of each pool that ends on each night."""
    total = np.concatenate([np.zeros_like(found[:1]), found.cumsum(0)])
    ends = np.arange(1, len(found) + 1)
    starts = np.maximum(ends - np.array(SIZES)[:, None], 0)
    return total[ends] - total[starts]


def suspect(hits, positives, case):
    """By night and segment."""
    _, _, rate, sieve = CASES[case]
    sizes, places = np.unique(positives, return_inverse=True)
    return (hits < binom.ppf(sieve, sizes, rate)[places] + (positives > 0)).any(0)


@np.errstate(all="ignore")
def failed(hits, positives, case):
    """By night and segment. Each night is a whole table of its own."""
    size = hits.shape[-1]
    check = {"metric": "recall", "segments": ["g"], **CASES[case][0]}
    evidence = {"decide_by": "interval", "allow": ["uncertain"]}
    config = Settings.from_mapping({"history": "h", "monitor": {}, "evidence": evidence, "checks": [check]}).validated()
    rows = pl.DataFrame({"g": range(size), "label": 1, "prediction": 1})
    one = Measurements.of(count(count_spec(config, date.today()), rows).counts, Plan.of(config))
    ids = np.arange(hits.shape[1] * (1 + size))
    overall_ids = ids - ids % (1 + size)
    segments = one.segments[ids % (1 + size)].with_columns(id=ids, whole=overall_ids)

    def measured(pool):
        tables = np.zeros((hits.shape[1], 1 + size, 2, 2, 2))
        tables[:, 1:, 1, 1, 1] = hits[pool]
        tables[:, 1:, 1, 0, 0] = positives[pool] - hits[pool]
        tables[:, 0] = tables.sum(1)
        model = replace(one.model, cells=cells_of(tables.reshape(-1, 2, 2, 2)), overall_ids=overall_ids)
        return replace(one, segments=segments, model=model)

    tonight, today = measured(0), date.today()
    own = measure_check(0, tonight, today)
    pools = [aligned(own, tonight, measured(pool), SIZES[pool], "", today) for pool in range(1, len(SIZES))]
    decided = decide([replace(own, pools=pools)], polars_judge, strict=False)
    alarms = np.zeros(len(ids), bool)
    alarms[decided.filter(status="failed")["id"].to_numpy()] = True
    return alarms.reshape(-1, 1 + size)[:, 1:]


def alarms(histories, case, sizes=None):
    """For each history of hits, whether each segment fails on each night. `sizes` has each one's positives."""
    found, hits, positives, places = [], [], [], []
    for number, history in enumerate(histories):
        own_hits = pooled(history)
        own_positives = pooled(np.full_like(history, POSITIVES) if sizes is None else sizes[number])
        chosen = np.flatnonzero(suspect(own_hits, own_positives, case).any(1))
        found.append(np.zeros(history.shape, bool))
        hits.append(own_hits[:, chosen])
        positives.append(own_positives[:, chosen])
        places += [(number, night) for night in chosen]
    hits, positives = np.concatenate(hits, 1), np.concatenate(positives, 1)
    for start in range(0, len(places), _NIGHTS_AT_ONCE):
        block = slice(start, start + _NIGHTS_AT_ONCE)
        verdicts = failed(hits[:, block], positives[:, block], case)
        for (number, night), failing in zip(places[block], verdicts, strict=True):
            found[number][night] = failing
    return np.array(found)


def years_with_a_false_alarm(case, years):
    rng, (_, reference, rate, _) = np.random.default_rng(0), CASES[case]
    rates = np.array([reference, *[rate] * (SEGMENTS - 1)])
    return alarms((rng.binomial(POSITIVES, rates, (YEAR, SEGMENTS)) for _ in range(years)), case).any((1, 2)).mean()


def _second_segment(recalls, trials):
    """Whether it fails on each night, after 64 nights on its floor."""
    rng, rates = np.random.default_rng(1), np.full((64 + len(recalls), SEGMENTS), FLOOR)
    rates[64:, 1] = recalls
    return alarms((rng.binomial(POSITIVES, rates) for _ in range(trials)), _FLOOR_CASE)[:, 64:, 1]


def _median_night(happens):
    return np.median(np.where(happens.any(1), happens.argmax(1) + 1, np.inf))


def nights_to_fail(recall, nights, trials):
    return _median_night(_second_segment([recall] * nights, trials))


def nights_to_clear(recall, trials):
    """After 16 nights at 0.6: the first night from which it never fails again."""
    failing = _second_segment([0.6] * 16 + [recall] * 64, trials)[:, 16:]
    return _median_night(failing[:, ::-1].cumsum(1)[:, ::-1] == 0)


def feed(rng, regions, spread, weekend, first, shape):
    """By year, night and segment: the positives missed and found, and the negatives left and flagged."""
    rows, prevalence = (np.broadcast_to(each, _REGIONS) for each in FEEDS[regions])
    days = [first + timedelta(night) for night in range(shape[1])]
    mean = np.array([weekend if day.weekday() >= 5 else 1 for day in days])[:, None] * rows
    for deviation, segments in zip(SPREADS[spread], (1, _REGIONS), strict=True):
        mean = mean * (rng.gamma(deviation**-2, deviation**2, (*shape, segments)) if deviation else 1)
    shares = [prevalence * (1 - FLOOR), prevalence * FLOOR, (1 - prevalence) * 0.95, (1 - prevalence) * 0.05]
    return days, rng.poisson(mean[..., None] * np.stack(shares, -1), (*shape, _REGIONS, 4))


@np.errstate(all="ignore")
def doubted(days, cells):
    """For each cause, by year and night, whether it blocks. A doubt is accepted on the night that it is raised."""
    years, nights = cells.shape[:2]
    tables = np.concatenate([cells.sum(2, keepdims=True), cells], 2)
    seen = np.stack([tables.sum(-1), tables[..., :2].sum(-1)], -1).astype(float)
    overall_ids = np.arange(years).repeat(1 + _REGIONS) * (1 + _REGIONS)
    volumes = Volumes.unknown(len(overall_ids))
    shrank, silent = np.zeros((2, years, nights), bool)
    for night, day in enumerate(days):
        tonight = seen[:, night].reshape(-1, 2)
        rows, positives = tonight.T
        short, _ = volumes.compared(tonight, day, overall_ids, weekend=day.weekday() >= 5)
        expected = expected_positives(rows, positives, volumes.prevalence)
        shrank[:, night] = short.reshape(years, -1).any(1)
        silent[:, night] = ((positives == 0) & (expected >= EXPECTED_SUPPORT)).reshape(years, -1).any(1)
        volumes = volumes.after(tonight, day, short, held=np.zeros(len(overall_ids), bool), accepted=short.any(1))
    return {
        "feed_shrank": shrank,
        "repeated_input": _repeats(tables),
        "unexpected_undefined": silent,
        "no positive at all": seen[:, :, 0, 1] == 0,
    }


def expected_positives(*columns):
    """The rule of `Questions._expected`, for many years at once."""
    rows, positives, usual = (column.reshape(-1, 1 + _REGIONS) for column in columns)
    expected = rows * positives[:, :1] / rows[:, :1]
    others = np.sort(np.where((expected >= EXPECTED_SUPPORT) & (positives > 0), positives / expected, np.nan)[:, 1:])
    quartile = np.take_along_axis(others, (np.isfinite(others).sum(1, keepdims=True) - 1).clip(0) // 4, 1)
    return (expected * np.fmin(np.where(np.isnan(usual), quartile, usual / usual[:, :1]), 1)).ravel()


def _repeats(tables):
    """Only a night on which enough rows agree with an earlier one's in their labels can be a repeat."""
    labels, found = tables.reshape(*tables.shape[:3], 2, 2).sum(-1), np.zeros(tables.shape[:2], bool)
    for lag in range(1, NIGHTS + 1):
        same = (labels[:, lag:] == labels[:, :-lag]).all(-1)
        found[:, lag:] |= (same * labels[:, lag:].sum(-1)).sum(-1) >= TELLING_ROWS
    for year, night in np.argwhere(found):
        runs = tables[year, max(night - NIGHTS, 0) : night + 1][::-1]
        parts = (part.reshape(len(runs), -1) for part in (runs[:, :1], runs[:, 1:]))
        numbered = ((part, np.arange(part.shape[1])) for part in parts)
        found[year, night] = any(rows_repeated(part, n // 2, n // 4).max() >= TELLING_ROWS for part, n in numbered)
    return found


def stopped_years(regions, spread, weekend, years):
    """By cause, the share of years with a night that blocks. Recall is on its floor, which is the worst case.

    Only the first weeks depend on the day of starting, so they are run from each, and the worst is added to the rest.
    """
    rng, monday = np.random.default_rng(2), date(2026, 3, 2)
    days, cells = feed(rng, regions, spread, weekend, monday, (years, YEAR))
    later = {cause: found[:, _FIRST_WEEKS:].any(1) for cause, found in doubted(days, cells).items()}
    later["a check"] = alarms(cells[..., 1], _FLOOR_CASE, cells[..., :2].sum(-1)).any((1, 2))
    shares = []
    for start in range(7):
        first = doubted(*feed(rng, regions, spread, weekend, monday + timedelta(start), (years, _FIRST_WEEKS)))
        causes = {cause: found | (cause in first and first[cause].any(1)) for cause, found in later.items()}
        shares.append([found.mean() for found in (*causes.values(), np.any([*causes.values()], 0))])
    return dict(zip([*later, "any"], np.max(shares, 0), strict=True))


def report_healthy_years(years=200):
    for number, case in enumerate(product(FEEDS, SPREADS, WEEKENDS)):
        shares = stopped_years(*case, years)
        if not number:
            print(f"\n| weekday rows | volume | weekend | {' | '.join(shares)} |")
            print("|---|---|" + "--:|" * (len(shares) + 1))
        figures = " | ".join(f"{share:.1%}" for share in shares.values())
        print(f"| {case[0]} | {case[1]} | {case[2]:.0%} | {figures} |", flush=True)


def breaches_that_alert_again(years=2_000, positives=500):
    """The share of years in which a recall that stays at 0.7 is taken to have got worse."""
    found = np.random.default_rng(3).binomial(positives, 0.7, (years, YEAR + 1)).astype(float)
    level = Level.of(0.95)
    figures = np.array([found / positives, *binomial(found, positives - found, level)])
    return is_below(figures[..., 1:], figures[..., :1], level, 1, np.arange(1, YEAR + 1)).any(1).mean()


def report(trials=100):
    print("\n| every segment has | years with a false alarm |\n|---|--:|")
    for case, years in zip(CASES, (400, 100), strict=True):
        print(f"| {case} | {years_with_a_false_alarm(case, years):.1%} |", flush=True)
    print("\n| one segment | median nights |\n|---|--:|")
    for recall, nights in ((0.7, 36), (0.6, 12), (0.4, 4)):
        print(f"| falls to {recall}, until it fails | {nights_to_fail(recall, nights, trials):g} |", flush=True)
    for recall in (0.95, 0.9, 0.8):
        print(f"| is mended to {recall}, until it clears | {nights_to_clear(recall, trials // 5):g} |", flush=True)
    print(f"\nA breach that stays as it is alerts again in {breaches_that_alert_again():.1%} of years.")
    report_healthy_years()


if __name__ == "__main__":
    report()
