"""How often a healthy table is stopped by a doubt, through `evaluate`'s own code. `thin_pass` is meant to stop some."""

import itertools
from datetime import date

import numpy as np
import polars as pl

from segmentgate.config.model import Config
from segmentgate.counting.counts import Counts, summed
from segmentgate.counting.engines import count
from segmentgate.gate.decision import decide, polars_judge
from segmentgate.gate.doubts.copies import copied_answers
from segmentgate.gate.doubts.findings import finding_doubts
from segmentgate.gate.doubts.gathering import sorted_out, table_doubts
from segmentgate.gate.doubts.passes import Questions
from segmentgate.metrics.measurements import Measurements
from segmentgate.plan.columns import CONFUSION, key
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from tests.support import ROOT

RUNS = 300
ROWS = (200, 2_000, 100_000, 10_000_000)
# The shares of labels and of answers that are missing at random. The config allows twice as many.
GAPS = {
    "none": (0, 0),
    "30% of labels": (0.3, 0),
    "1% of answers": (0, 0.01),
    "2% of labels, 0.2% of answers": (0.02, 0.002),
}
# The number of classes, and the share of the rarest.
TASKS = {"balanced": (2, 0.4), "skewed": (2, 0.05), "five classes": (5, 0.05)}
_TODAY = date(2026, 1, 1)


def config_for(gaps, **keys):
    unlabeled, unanswered = GAPS[gaps]
    evidence = {"min_support": 30, "allow": ["low_support", "undefined", "invalid_rows"]}
    return Config(max_unlabeled=2 * unlabeled, max_invalid=2 * unanswered, evidence=evidence, **keys)


@np.errstate(all="ignore")
def doubts_of(counts, config):
    measured = Measurements.of(counts, Plan.of(config))
    questions = Questions.of(measured, None)
    measured_checks = [questions.measure_check(number, _TODAY) for number in range(len(config.checks))]
    found = [*table_doubts(measured, [], _TODAY), *(doubt for _, doubt in copied_answers(measured, []))]
    found += finding_doubts(decide(measured_checks, polars_judge, strict=True), measured)
    return {doubt.kind for doubt in sorted_out(found, measured)[0]} - {"thin_pass"}


def simulated_counts(rng, rows, task, gaps):
    """Segments of very unequal size, whose rarest class is from half to twice as common. Each class's recall is 0.9."""
    (classes, rarest), (unlabeled, unanswered) = TASKS[task], GAPS[gaps]
    segments = min(rows // 50, 200)
    sizes = np.exp(rng.uniform(0, np.log(100), segments))
    rare = rarest * 2 ** rng.uniform(-1, 1, (segments, 1))
    labels = np.hstack([np.repeat((1 - rare) / (classes - 1), classes - 1, 1), rare])
    answers = np.where(np.eye(classes, dtype=bool), 0.9, 0.1 / (classes - 1))
    chances = np.einsum(
        "s,sl,lp,u,a->slpua", sizes, labels, answers, [1 - unlabeled, unlabeled], [1 - unanswered, unanswered]
    )
    drawn = rng.multinomial(rows, (chances / chances.sum()).ravel()).reshape(chances.shape)
    places = np.nonzero(drawn)
    cells = pl.DataFrame(dict(zip(("g", "l", "p", "u", "a"), places, strict=True)) | {"rows": drawn[places]})
    weight = pl.col("rows").cast(pl.Float64)
    cells = cells.select(
        pl.col("g").cast(pl.String).alias(key("g")),
        label=pl.when(u=0).then("l").cast(pl.String),
        prediction=pl.when(a=0).then("p").cast(pl.String),
        baseline=pl.lit(None, pl.String),
        fault=pl.when(a=1).then(pl.lit("prediction")),
        rows="rows",
        support="rows",
        weight=weight,
        squared=weight,
    )
    return Counts({CONFUSION: {columns: summed(cells, columns) for columns in [(), ("g",)]}})


def simulated(rows, task, gaps, runs):
    rng, binary = np.random.default_rng(8), TASKS[task][0] == 2
    floors = {"recall": 0.7, "precision": 0.05} if binary else {"macro_f1": 0.5, "accuracy": 0.7}
    checks = [{"metric": metric, "min": floor} for metric, floor in floors.items()]
    config = config_for(gaps, task="binary" if binary else "multiclass", segments=["g"], checks=checks)
    return [doubts_of(simulated_counts(rng, rows, task, gaps), config) for _ in range(runs)]


def census(rows, gaps, runs):
    """Samples of the example's table, with its scores. The floors are ones that the whole table meets with room."""
    rng, table, (unlabeled, unanswered) = (
        np.random.default_rng(8),
        pl.read_parquet(ROOT / "data/adult.parquet"),
        GAPS[gaps],
    )
    checks = [{"metric": "recall", "min": 0.3}, {"metric": "precision", "min": 0.5}, {"metric": "roc_auc", "min": 0.75}]
    config = config_for(gaps, columns={"score": "score"}, segments=["sex", "race"], checks=checks)
    found = []
    for _ in range(runs):
        kept = {
            name: pl.when(pl.Series(rng.random(rows) >= share)).then(name)
            for name, share in (("label", unlabeled), ("prediction", unanswered))
        }
        sample = table[rng.choice(table.height, rows, replace=False)].with_columns(**kept)
        found.append(doubts_of(count(count_spec(config, _TODAY), sample).counts, config))
    return found


def stopped(found):
    return np.mean([bool(kinds) for kinds in found])


def report(runs=RUNS):
    print(f"\n| healthy tables stopped by a doubt | missing | {' | '.join(f'{rows:,} rows' for rows in ROWS)} |")
    print("|---|---|" + "--:|" * len(ROWS))
    for task, gaps in itertools.product([*TASKS, "census"], GAPS):
        if task == "census":
            cells = [census(rows, gaps, runs) for rows in (*ROWS[:2], 16_000)]
        else:
            cells = [simulated(rows, task, gaps, runs) for rows in ROWS]
        shares = (f"{stopped(found):.1%} {' '.join(sorted(set().union(*found)))}".strip() for found in cells)
        print(f"| {task} | {gaps} | {' | '.join(shares)} |", flush=True)
