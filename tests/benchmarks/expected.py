"""Expected metrics: how often their intervals miss, and how they compare with NannyML's CBPE on its own data."""

import json
import os
import subprocess
import time
from collections import defaultdict
from itertools import product
from statistics import median

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import norm

import segmentgate
from segmentgate.counting.histogram.coarse import coarsened
from segmentgate.metrics.confusion import Tally
from segmentgate.metrics.expected.cells import Expectation
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.methods import Matrix
from segmentgate.metrics.registry import METRICS
from tests.benchmarks.tables import FOLDER
from tests.benchmarks.timing import command
from tests.support import ROOT

EXPECTED = [metric for metric in METRICS.values() if metric.is_expected]
# Each segment's share of the rows. Its true log odds are the score's, times the slope and plus the offset.
SHARES, SLOPES, OFFSETS = np.array([[0.6, 1, 0], [0.2, 1, 1.5], [0.1, 0.6, -1], [0.08, 1.5, 0], [0.02, 1, 1]]).T
SEGMENTS = len(SHARES) + 1
# By how much the scores' log odds move, by how much the true ones move beside them, and the segments' shares.
NIGHTS = {
    "nothing": (0, 0, SHARES),
    "the scores fall by a deviation": (-3, 0, SHARES),
    "the scores rise by a deviation": (3, 0, SHARES),
    "the segments' shares are reversed": (0, 0, SHARES[::-1]),
    "a score's odds double": (0, np.log(2), SHARES),
}
# Its rows, the mean log odds of its scores, and the spread of its weights' logarithms.
BASELINES = [(2_000, -5, 0), (20_000, -8, 0), (20_000, -5, 0), (20_000, -5, 1)]


def _table(segment, positive, odds, weight, squared):
    score, rows = expit(odds), pl.lit(1, pl.Int64)
    table = pl.DataFrame({"id": segment + 1, "positive": positive, "weight": weight, "squared": squared})
    table = table.with_columns(model=0, score=score, lowest=score, highest=score, rows=rows, support=rows)
    return {(): table.with_columns(pl.col("id") * 0), ("segment",): table}


def _cells(segment, chance, flagged, weight):
    shares = chance * flagged, (1 - chance) * flagged, chance * ~flagged, (1 - chance) * ~flagged
    sums = (np.bincount(segment, weight * share, len(SHARES)) for share in shares)
    return Matrix(*(np.append(each.sum(), each) for each in sums))


def _tally(cells, heaviest):
    return Tally(cells, cells, cells, Matrix(*np.full((4, SEGMENTS), heaviest)))


def _night(centre, moved, meaning, shares):
    """So many rows that only the baseline's chance is left, which is the worst case."""
    segment, odds = (each.ravel() for each in np.mgrid[: len(SHARES), -24.95:15:0.1])
    segment = segment.astype(int)
    weight = 1e8 * shares[segment] * norm.pdf(odds, centre + moved, 3)
    truth = _cells(segment, expit(odds * SLOPES[segment] + OFFSETS[segment] + meaning), odds >= 0, weight)
    return pl.concat(_table(segment, odds >= 0, odds, weight, weight).values()), truth


def _baseline(rng, rows, centre, spread):
    """As a run stores it, in coarse bins."""
    segment, odds = rng.choice(len(SHARES), rows, p=SHARES), rng.normal(centre, 3, rows)
    label, weight = rng.random(rows) < expit(odds * SLOPES[segment] + OFFSETS[segment]), rng.lognormal(0, spread, rows)
    stored = coarsened(_table(segment, label, odds, weight, weight**2), [0.5])
    return pl.concat(stored.values()), _tally(_cells(segment, 1.0 * label, odds >= 0, weight), weight.max())


@np.errstate(divide="ignore", invalid="ignore")
def misses(baseline, runs, nights=NIGHTS):
    """For each night: by metric and segment, how often the interval lies above the truth and below, and the error."""
    rng, found = np.random.default_rng(0), defaultdict(list)
    tables = {name: _night(baseline[1], *night) for name, night in nights.items()}
    for _ in range(runs):
        labelled, measured = _baseline(rng, *baseline)
        for name, (scores, cells) in tables.items():
            expectation = Expectation(scores, labelled, _tally(cells, 1.0), measured, np.arange(SEGMENTS).clip(max=1))
            for metric in EXPECTED:
                estimate = expectation.estimate(metric, metric.binary.share, np.arange(SEGMENTS))
                (low, high), truth = estimate.interval(Level.of(0.95)), metric.binary.share.value(cells)
                found[name].append([low > truth, high < truth, estimate.value - truth])
    shape = runs, len(EXPECTED), 3, SEGMENTS
    return {name: np.nanmean(np.reshape(each, shape), 0).swapaxes(0, 1) for name, each in found.items()}


def report(runs=300):
    each = [misses(baseline, runs) for baseline in BASELINES]
    print("\n| expected metrics: what changes | where | false passes | false failures | largest mean error |")
    print("|---|---|--:|--:|--:|")
    for name, (where, ids) in product(NIGHTS, {"whole table": slice(1), "segments": slice(1, None)}.items()):
        above, below, error = np.abs([own[name][..., ids] for own in each]).max((0, 2, 3))
        print(f"| {name} | {where} | {above:.1%} | {below:.1%} | {error:.3f} |")


def nannyml(rounds):
    """NannyML pins old libraries, so NANNYML_PYTHON names the Python of an environment of its own."""
    if not (python := os.getenv("NANNYML_PYTHON")):
        print("| expected metrics / NannyML's CBPE: not run, since NANNYML_PYTHON is not set | | | | | |")
        return

    silent = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "NML_DISABLE_USER_ANALYTICS": "1"}

    def theirs():
        start = time.perf_counter()
        printed = subprocess.check_output([python, ROOT / "tests/benchmarks/cbpe.py", FOLDER], text=True, env=silent)
        return time.perf_counter() - start, *json.loads(printed.splitlines()[-1])

    def row(title, ours, peer, target, unit):
        outcome = "met" if ours <= target * peer else "MISSED"
        print(f"| {title} | {ours:{unit}} | {peer:{unit}} | {ours / peer:.2f} | {target} | {outcome} |", flush=True)

    whole, work, estimates = zip(*(theirs() for _ in range(rounds)), strict=True)
    model = {"columns": {"score": "predicted_probability"}, "segments": []}
    labelled = model | {"output": "employment"}
    checks = [{"metric": metric.name, "min": 0.5} for metric in EXPECTED]
    config = model | {"labels": "none", "baseline": {"run": str(FOLDER / "employment")}, "checks": checks}
    command(FOLDER / "employment_reference.parquet", **labelled)()
    ours = [command(FOLDER / "employment_analysis.parquet", **config)().seconds for _ in range(rounds)]
    row("expected metrics, the command / NannyML's CBPE, with its import (s)", median(ours), median(whole), 0.5, ".2f")

    def evaluated(table, config):
        start = time.perf_counter()
        values = dict(segmentgate.evaluate(table, config, report_only=True).metrics.select("metric", "value").rows())
        return time.perf_counter() - start, values

    analysis = pl.read_parquet(FOLDER / "employment_analysis.parquet")
    chunks = list(analysis.iter_slices(5_000))
    expected, measured = ([evaluated(chunk, each)[1] for chunk in chunks] for each in (config, model))
    ours = [evaluated(analysis, config)[0] for _ in range(rounds)]
    row("the same after the imports: `evaluate` / fit and estimate (s)", median(ours), median(work), 0.5, ".2f")
    for metric in EXPECTED:
        name = metric.name.removeprefix("expected_")
        truth = np.array([each[name] for each in measured])
        errors = (np.abs(each - truth).mean() for each in ([own[metric.name] for own in expected], estimates[0][name]))
        row(f"{metric.name} / CBPE: mean error in {len(chunks)} chunks", *errors, 1, ".4f")
