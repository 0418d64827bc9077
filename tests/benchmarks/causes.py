"""Whether `discover --since` puts a planted cause first and names its kind, and stays quiet without one. Seeded.

Two nights' counts are drawn for every cell of five columns, and go through the search in place of a table's.
"""

import json
from itertools import combinations, product

import numpy as np
import polars as pl

from segmentgate.discover.since import changes
from segmentgate.discover.tallies import Tallies, Worth, _Batch
from segmentgate.metrics.confusion import Tally
from segmentgate.metrics.methods import Matrix
from segmentgate.metrics.registry import METRICS

SIZES = {"country": 6, "device": 3, "app": 3, "plan": 2, "channel": 8}
CODES = dict(zip(SIZES, np.array(list(product(*map(range, SIZES.values())))).T, strict=True))
CROSSINGS = [columns for size in (1, 2) for columns in combinations(SIZES, size)]
RECALL = METRICS["recall"]
ANDROID, BRAZIL = CODES["device"] == 0, CODES["country"] == 0
# The app follows the device, and so stands in for it. Countries and channels differ in size.
SHARES = (
    np.array([0.2, 0.5, 0.3])[CODES["device"]]
    * np.where(CODES["app"] == CODES["device"], 0.7, 0.15)
    * np.array([0.3, 0.3, 0.2, 0.1, 0.07, 0.03])[CODES["country"]]
    * 0.6 ** CODES["channel"]
)
RATES = 0.88 - 0.04 * CODES["plan"]
DEVICE, CROSSING = {"device": "0"}, {"country": "0", "device": "0"}
# Each night's shares and rates, and the cause.
PLANTED = {
    "a weak device grows from 20% to 33%": (
        [(SHARES, RATES - 0.2 * ANDROID), (SHARES * (1 + ANDROID), RATES - 0.2 * ANDROID)],
        (DEVICE, "mix"),
    ),
    "a weak device in one country grows from 6% to 16%": (
        [(SHARES * (1 + 2 * night * ANDROID * BRAZIL), RATES - 0.2 * ANDROID * BRAZIL) for night in (0, 1)],
        (CROSSING, "mix"),
    ),
    "a device loses 10 points": ([(SHARES, RATES), (SHARES, RATES - 0.1 * ANDROID)], (DEVICE, "within")),
    "a device in one country loses 20 points": (
        [(SHARES, RATES), (SHARES, RATES - 0.2 * ANDROID * BRAZIL)],
        (CROSSING, "within"),
    ),
    "a device loses 10 points while a harmless channel doubles": (
        [(SHARES, RATES), (SHARES * (1 + (CODES["channel"] == 1)), RATES - 0.1 * ANDROID)],
        (DEVICE, "within"),
    ),
    "every row loses 5 points": ([(SHARES, RATES), (SHARES, RATES - 0.05)], ({}, "within")),
}
UNCHANGED = {
    "nothing changes": [(SHARES, RATES - 0.2 * ANDROID)] * 2,
    "only a harmless channel doubles": [(SHARES * (1 + night * (CODES["channel"] == 1)), RATES) for night in (0, 1)],
}


class Layout:
    """The segments of some segmentations, and the cells that each holds."""

    def __init__(self, segmentations):
        self.numbers, names = [], []
        for columns in [(), *segmentations]:
            sizes = [SIZES[name] for name in columns]
            self.numbers.append(np.ravel_multi_index([0 * ANDROID, *map(CODES.get, columns)], [1, *sizes]))
            names += (dict(zip(columns, map(str, values), strict=True)) for values in product(*map(range, sizes)))
        self.segments = pl.DataFrame({"segment": map(json.dumps, names)})

    def tallies(self, hits, misses):
        tp, fn = (np.concatenate([np.bincount(each, rows) for each in self.numbers])[None] for rows in (hits, misses))
        matrix, one = Matrix(tp, 0 * tp, fn, 0 * tp), np.ones_like(tp)
        tally = Tally(matrix, matrix, matrix, Matrix(one, one, one, one))
        return Tallies(None, [None], [_Batch(self.segments, tally, Worth(one, one, one))])


SEARCHED = Layout(CROSSINGS)


@np.errstate(divide="ignore", invalid="ignore")
def causes_of(nights, positives, rng):
    drawn = []
    for shares, rates in nights:
        cases = rng.multinomial(positives, shares / shares.sum())
        hits = rng.binomial(cases, rates)
        drawn.append((hits, cases - hits))

    def counted(layout):
        return tuple(layout.tallies(*night) for night in drawn)

    (change,) = changes(counted(SEARCHED), SIZES, RECALL, RECALL.share("binary"), 0.95, lambda by: counted(Layout(by)))
    return change


def missed(name, positives, pairs):
    """The share of pairs in which the planted cause is not first, or the summary takes it for the other kind."""
    (nights, planted), rng = PLANTED[name], np.random.default_rng(0)
    found = (causes_of(nights, positives, rng) for _ in range(pairs))
    return np.mean([not each.causes or (each.causes[0].segment, each.mostly) != planted for each in found])


def false_causes(name, positives, pairs):
    rng = np.random.default_rng(0)
    return np.mean([bool(causes_of(UNCHANGED[name], positives, rng).causes) for _ in range(pairs)])


def report():
    print("\n| discover --since: not first, or the wrong kind | 3,000 positives a night | 10,000 |\n|---|--:|--:|")
    for name in PLANTED:
        print(f"| {name} | {' | '.join(f'{missed(name, size, 200):.1%}' for size in (3_000, 10_000))} |", flush=True)
    print("\n| discover --since: a cause is reported | 300 positives a night | 10,000 |\n|---|--:|--:|")
    for name in UNCHANGED:
        print(f"| {name} | {' | '.join(f'{false_causes(name, size, 1000):.1%}' for size in (300, 10_000))} |")
