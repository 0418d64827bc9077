"""`sample`: its speed, the labels that it saves, and what several rounds of labelling do to false passes."""

from itertools import product

import numpy as np
import polars as pl
import yaml
from scipy.special import expit, logit
from scipy.stats import beta

import segmentgate
from segmentgate.labelling.keys import LATER_CONFIDENCE
from segmentgate.metrics.confusion import Tally
from segmentgate.metrics.designs.gamma import least_share
from segmentgate.metrics.intervals import Level
from segmentgate.metrics.methods import Matrix
from tests.benchmarks import wide
from tests.benchmarks.tables import FOLDER, MILLION, kept
from tests.benchmarks.timing import command, in_turn

ROWS = 400_000
BUDGETS = 1_000 * 2 ** np.arange(8)
CONFIG = {"columns": {"id": "id", "score": "score"}, "score_threshold": 0.5}


@kept(".parquet")
def longer_logs(path):
    pl.concat(wide.block(start, MILLION).lazy() for start in range(0, 20 * MILLION, MILLION)).sink_parquet(path)


@kept(".parquet")
def unlabeled_logs(path):
    pl.scan_parquet(longer_logs()).drop("label").sink_parquet(path)


def sample(rounds):
    file, columns = FOLDER / "to-label.csv", {"id": "id", "score": "score"}
    choose = command(unlabeled_logs(), "sample", "--rows", 5000, "--to", file, segments=wide.ALONE, columns=columns)

    def anew():
        file.unlink(missing_ok=True)
        return choose()

    ours, plain = in_turn(anew, wide.run(longer_logs()), rounds=rounds)
    wide.beside("`sample` of 20M rows with text ids and a score / a plain run", ours, plain, 2)


PARTS = (sample,)


def population(prevalence, recall, hidden, sureness, rng):
    """A share of the misses is `hidden` at any score. Past a `sureness` of 1, scores are overconfident."""
    label = rng.random(ROWS) < prevalence
    signal = rng.normal(size=ROWS) + 3 * label
    cut = np.quantile(signal[label], 1 - recall)
    unflagged = np.flatnonzero(signal < cut)
    misses = np.flatnonzero(label & (signal < cut))
    moved = misses[rng.random(len(misses)) < hidden]
    label[moved] = False
    label[rng.choice(unflagged[~label[unflagged]], len(moved), replace=False)] = True
    score = expit(sureness * (3 * signal - 4.5 + logit(prevalence)))
    table = pl.DataFrame({"id": np.arange(ROWS), "score": score, "label": label, "flagged": signal >= cut})
    return table, float(score[signal >= cut].min())


def strata(table, threshold, floor, budget):
    """As `sample` makes them: whether each is flagged, and its rows, positives and labels."""
    config = CONFIG | {"score_threshold": threshold, "checks": [{"metric": "recall", "min": floor}]}
    chosen = segmentgate.sample(table.select("id", "score"), config, rows=int(budget))
    edges = yaml.safe_load(chosen.snippet()).get("derive", {}).get("score_band", {}).get("bins", [])
    banded = table.with_columns(
        band=np.searchsorted(edges, table["score"], "right"), chosen=pl.col("id").is_in(chosen.rows["id"].implode())
    )
    summed = banded.group_by("flagged", "band").agg(pl.len(), pl.col("label", "chosen").sum()).sort("flagged", "band")
    return summed.drop("band").cast(pl.Int64).to_numpy().T


def lower_end(flagged, rows, labels, seen, confidence=0.95):
    """Of recall, for each draw's positives `seen` in each stratum."""
    weight, sides, nothing = rows / labels, (flagged == 1, flagged == 0), np.zeros(len(seen))

    def matrix(values):
        found, missed = (values[..., side].sum(-1) for side in sides)
        return Matrix(found, nothing, missed, nothing)

    heaviest = Matrix(*(np.full(len(seen), weight[side].max()) for side in np.repeat(sides, 2, 0)))
    tally = Tally(matrix(seen), matrix(seen * weight), matrix(seen * weight**2), heaviest)
    return least_share({"tp": 1.0}, {"fn": 1.0}, tally, Level.of(confidence))


def savings(table, threshold, truth, rng):
    """For floors under the truth: the labels with which half the draws pass, over those of a uniform sample."""
    ends = []
    for budget in BUDGETS:
        flagged, rows, positives, labels = strata(table, threshold, round(truth - 0.1, 2), budget)
        seen = rng.hypergeometric(positives, rows - positives, labels, (2_000, len(rows)))
        ends.append(np.median(lower_end(flagged, rows, labels, seen)))
    sizes = np.geomspace(200, ROWS, 60).astype(int)
    cells = table.select(
        (pl.col("label") & side).sum().alias(str(side)) for side in (pl.col("flagged"), ~pl.col("flagged"))
    ).row(0)
    uniform = []
    for size in sizes:
        found, missed, _ = rng.multivariate_hypergeometric([*cells, ROWS - sum(cells)], size, 500).T
        uniform.append(np.median(np.nan_to_num(beta.ppf(0.025, found, missed + 1))))
    gaps = [gap for gap in (0.05, 0.1, 0.2) if truth - ends[-1] < gap < truth - ends[0]]

    def needed(ends, budgets):
        return np.exp(np.interp(-np.log(gaps), -np.log(truth - np.array(ends)), np.log(budgets)))

    return needed(ends, BUDGETS) / needed(uniform, sizes)


def false_passes(table, threshold, truth, first, rng):
    """The worst of three schedules, at one level and with the later rounds' own. The rounds keep the first's strata."""
    flagged, rows, positives, labels = strata(table, threshold, round(truth, 2), first)
    worst = np.zeros(2)
    for growth in ((1, 2, 3), (1, 2, 4), (1, 4, 16)):
        seen, done, passed = np.zeros((10_000, len(rows)), int), 0, np.zeros((2, 10_000), bool)
        for factor in growth:
            now = labels * factor
            seen += rng.binomial(now - done, positives / rows, seen.shape)  # As from an endless table, the worst case.
            done = now
            levels = 0.95, 0.95 if factor == 1 else LATER_CONFIDENCE
            passed |= [lower_end(flagged, rows, now, seen, level) >= truth for level in levels]
        worst = np.maximum(worst, passed.mean(1))
    return worst


@np.errstate(invalid="ignore")
def report():
    rng = np.random.default_rng(0)

    def case(prevalence, recall, hidden, sureness):
        table, threshold = population(prevalence, recall, hidden, sureness, rng)
        return table, threshold, table.filter("label")["flagged"].mean()

    print("\n| recall | labels / a uniform sample's: all misses ranked | 70% | none |\n|--:|--:|--:|--:|")
    for recall, sureness in ((0.3, 1), (0.5, 3), (0.7, 1), (0.9, 3)):
        ratios = (savings(*case(0.01, recall, hidden, sureness), rng) for hidden in (0, 0.3, 1))
        print(f"| {recall} | {' | '.join(f'{min(each):.2f} to {max(each):.2f}' for each in ratios)} |", flush=True)
    grid = product((0.005, 0.05, 0.2), (0.5, 0.9), (0, 1))
    plain, allowed = np.max([false_passes(*case(*each, 1), 4_000, rng) for each in grid], 0)
    print(f"\nFalse passes in three rounds: {allowed:.1%}, and {plain:.1%} without the later rounds' confidence.")
