"""A nightly job of 200 segments with 20 positives each, judged by the gate's own code. Seeded.

Only a night on which some pool looks bad can raise an alarm, so the others are not judged. That sieve is over a
hundred times looser than the gate.
"""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from scipy.stats import binom

from segmentgate.config.load import Settings
from segmentgate.counting.engines import count
from segmentgate.counting.spec import CountSpec
from segmentgate.gate.decision import decide, polars_judge
from segmentgate.gate.drafts import draft
from segmentgate.gate.monitor import aligned
from segmentgate.metrics.measurements import Measurements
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


def pooled(found):
    """From hits by night and segment, those of each pool that ends on each night, and the pools' nights."""
    total = np.concatenate([np.zeros((1, SEGMENTS), int), found.cumsum(0)])
    ends = np.arange(1, len(found) + 1)
    starts = np.maximum(ends - np.array(SIZES)[:, None], 0)
    return total[ends] - total[starts], ends - starts


def suspect(hits, nights, case):
    """By night and segment."""
    _, _, rate, sieve = CASES[case]
    return (hits <= binom.ppf(sieve, nights * POSITIVES, rate)[..., None]).any(0)


@np.errstate(all="ignore")
def failed(hits, nights, case):
    """By night and segment. Each night is a whole table of its own."""
    check = {"metric": "recall", "segments": ["g"], **CASES[case][0]}
    evidence = {"decide_by": "interval", "allow": ["uncertain"]}
    config = Settings.from_mapping({"history": "h", "monitor": {}, "evidence": evidence, "checks": [check]}).validated()
    rows = pl.DataFrame({"g": range(SEGMENTS), "label": 1, "prediction": 1})
    one = Measurements.of(count(CountSpec.of(config, date.today()), rows).counts, config)
    ids = np.arange(hits.shape[1] * (1 + SEGMENTS))
    wholes = ids - ids % (1 + SEGMENTS)
    segments = one.segments[ids % (1 + SEGMENTS)].with_columns(id=ids, whole=wholes)

    def measured(pool):
        tables = np.zeros((hits.shape[1], 1 + SEGMENTS, 2, 2, 2))
        tables[:, 1:, 1, 1, 1] = hits[pool]
        tables[:, 1:, 1, 0, 0] = nights[pool, :, None] * POSITIVES - hits[pool]
        tables[:, 0] = tables.sum(1)
        model = replace(one.model, cells=cells_of(tables.reshape(-1, 2, 2, 2)), wholes=wholes)
        return replace(one, segments=segments, model=model)

    tonight, today = measured(0), date.today()
    own = draft(0, tonight, today)
    pools = [aligned(own, tonight, measured(pool), SIZES[pool], "", today) for pool in range(1, len(SIZES))]
    decided = decide([replace(own, pools=pools)], polars_judge, strict=False)
    alarms = np.zeros(len(ids), bool)
    alarms[decided.filter(status="failed")["id"].to_numpy()] = True
    return alarms.reshape(-1, 1 + SEGMENTS)[:, 1:]


def alarms(histories, case):
    """For each history of hits, whether each segment fails on each night."""
    found, hits, nights, places = [], [], [], []
    for number, history in enumerate(histories):
        own_hits, own_nights = pooled(history)
        chosen = np.flatnonzero(suspect(own_hits, own_nights, case).any(1))
        found.append(np.zeros(history.shape, bool))
        hits.append(own_hits[:, chosen])
        nights.append(own_nights[:, chosen])
        places += [(number, night) for night in chosen]
    hits, nights = np.concatenate(hits, 1), np.concatenate(nights, 1)
    for start in range(0, len(places), _NIGHTS_AT_ONCE):
        block = slice(start, start + _NIGHTS_AT_ONCE)
        for (number, night), failing in zip(places[block], failed(hits[:, block], nights[:, block], case), strict=True):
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


def report(trials=100):
    print("\n| every segment has | years with a false alarm |\n|---|--:|")
    for case, years in zip(CASES, (400, 100), strict=True):
        print(f"| {case} | {years_with_a_false_alarm(case, years):.1%} |", flush=True)
    print("\n| one segment | median nights |\n|---|--:|")
    for recall, nights in ((0.7, 36), (0.6, 12), (0.4, 4)):
        print(f"| falls to {recall}, until it fails | {nights_to_fail(recall, nights, trials):g} |", flush=True)
    for recall in (0.95, 0.9, 0.8):
        print(f"| is mended to {recall}, until it clears | {nights_to_clear(recall, trials // 5):g} |", flush=True)


if __name__ == "__main__":
    report()
