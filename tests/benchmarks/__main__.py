"""`make bench`, or `make bench ARGS="counting whole"` for some parts. It prints Markdown tables."""

import argparse
import compileall
import os
import platform
from importlib.metadata import version
from importlib.util import find_spec

from tests.benchmarks import (
    advice,
    audits,
    buckets,
    candidates,
    causes,
    classes,
    clusters,
    coverage,
    data_checks,
    discovery,
    doubts,
    expected,
    false_alarms,
    history,
    labelling,
    limits,
    misses,
    multilabel,
    nights,
    operating_points,
    page,
    sampled,
    speed,
    wide,
    worst_cases,
)
from tests.benchmarks.tables import FOLDER
from tests.support import ROOT


def statistics():
    print("\n| interval | support 30 | 100 | 1,000 |\n|---|--:|--:|--:|")
    for title, shares in coverage.table():
        print(f"| {title} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
    worst_cases.report()
    clusters.report()
    sampled.report()
    multilabel.report()
    operating_points.report()
    audits.report()
    doubts.report()
    labelling.report()
    candidates.report()
    expected.report()
    print("\n| every segment has | runs that fail | drops caught |\n|---|--:|--:|")
    for case in false_alarms.CASES:
        print(f"| {case} | {false_alarms.failed_runs(case, 1000):.1%} | {false_alarms.caught_drops(case, 1000):.1%} |")
    nights.report()
    causes.report()
    first, anything = discovery.rates(FOLDER)
    print(f"\ndiscover: the planted crossing came first in {first:.0%}; plain tables gave a report in {anything:.0%}.")


def main():
    parts = {
        part.__name__: part
        for part in (
            *speed.PARTS,
            *wide.PARTS,
            *audits.PARTS,
            *sampled.PARTS,
            *limits.PARTS,
            *labelling.PARTS,
            *misses.PARTS,
            clusters.clusters,
            classes.classes,
            multilabel.multilabel,
            data_checks.data_checks,
            *history.PARTS,
            *buckets.PARTS,
            expected.nannyml,
            page.page,
            advice.advice,
            candidates.candidates,
        )
    }
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)} and statistics; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    chosen = options.parts or [*(name for name in parts if name != "spark" or find_spec("pyspark")), "statistics"]
    if unknown := set(chosen) - {*parts, "statistics"}:
        parser.error(f"unknown parts: {', '.join(unknown)}")
    FOLDER.mkdir(exist_ok=True)
    compileall.compile_dir(ROOT / "pipeline", quiet=1)  # As an install does.
    versions = ", ".join(f"{name} {version(name)}" for name in ("polars", "great_expectations", "duckdb"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {versions}\n")
    print("| work / peer | ours | peer | ratio | target | |\n|---|--:|--:|--:|--:|---|", flush=True)
    for name in chosen:
        statistics() if name == "statistics" else parts[name](options.rounds)


main()
