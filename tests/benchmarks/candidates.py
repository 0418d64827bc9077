"""`compare`: its speed beside a run for each, and how often it passes or tells apart candidates that are all alike."""

import numpy as np
import polars as pl
from scipy.stats import binom

from segmentgate.candidates.differences import BEHIND, stretch, with_positions
from segmentgate.config.checks import Evidence
from segmentgate.gate.measured_checks import passing_level
from segmentgate.metrics.intervals import Level, binomial
from tests.benchmarks import wide
from tests.benchmarks.tables import MILLION, kept
from tests.benchmarks.timing import Timing, command, in_turn

NAMES = [f"m{number}" for number in range(1, 6)]
FLOORS, SUPPORTS = (0.5, 0.8, 0.9, 0.95, 0.99), (*range(10, 301), 1_000, 3_000, 10_000)


@kept(".parquet")
def five_models(path):
    def block(start):
        rng, rows = np.random.default_rng(start), wide.block(start, MILLION)
        answers = {name: (rows["score"] + rng.normal(0, 0.05, MILLION) >= 0.5).cast(pl.Int64) for name in NAMES}
        return rows.select("id", "at", *wide.SIZES, "label", **answers).lazy()

    pl.concat(block(start) for start in range(0, 20 * MILLION, MILLION)).sink_parquet(path)


def candidates(rounds):
    flags = [("--prediction", name) for name in NAMES]
    together = command(five_models(), "compare", *(word for flag in flags for word in flag), segments=wide.ALONE)
    apart = (command(five_models(), "run", *flag, segments=wide.ALONE) for flag in flags)
    ours, *runs = in_turn(together, *apart, rounds=rounds)
    five_runs = Timing(sum(run.seconds for run in runs), 0)
    wide.beside("`compare`, five prediction columns of 20M rows / five runs", ours, five_runs, 0.35)


def any_false_pass(level, count):
    """The worst case over floors and supports, summed exactly. The candidates are independent, and on the floor."""
    worst = 0
    for support in SUPPORTS:
        hits = np.arange(support // 2, support + 1.0)
        low = binomial(hits, support - hits, level)[0]
        for floor in FLOORS:
            alone = binom.pmf(hits[low >= floor], support, floor).sum()
            worst = max(worst, 1 - (1 - alone) ** count)
    return worst


def false_differences(count, support, recall, trials=4_000):
    """How often any of so many equal, independent candidates is shown as behind on a finding."""
    hits = np.random.default_rng(count).binomial(support, recall, trials * count).astype(float)
    low, high = binomial(hits, support - hits, passing_level(Evidence()))
    findings = pl.DataFrame(
        {"number": np.arange(len(hits)) // count, "value": hits / support, "low": low, "high": high}
    )
    constants = {"segment": pl.lit(""), "class": pl.lit(""), "min": 0.5, "max": pl.lit(None, pl.Float64)}
    placed = with_positions(findings.with_columns(**constants, stretch=stretch(Evidence(), count)))
    return placed.filter(position=BEHIND)["number"].n_unique() / trials


def report():
    print("\n| candidates | any false pass, undivided | divided | any false difference |\n|---|--:|--:|--:|")
    for count in (2, 5, 20):
        divided = passing_level(Evidence(decide_by="interval", candidates=count))
        cases = [(support, recall) for support in (30, 100, 1000) for recall in (0.5, 0.8, 0.95)]
        shares = (
            any_false_pass(Level.of(0.95), count),
            any_false_pass(divided, count),
            max(false_differences(count, *case) for case in cases),
        )
        print(f"| {count} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
