"""`errors` beside a plain run, on 20 million rows of logs with all their columns."""

import polars as pl

from tests.benchmarks.tables import FOLDER, kept
from tests.benchmarks.timing import command, in_turn
from tests.benchmarks.wide import ALONE, SCORED, beside, logs, run


@kept(".parquet")
def twice_the_logs(path):
    pl.concat([pl.scan_parquet(logs())] * 2).sink_parquet(path)


def errors(path, **config):
    def written():
        to = FOLDER / "misses.parquet"
        to.unlink(missing_ok=True)
        return command(path, "errors", "--to", to, codes=(0,), segments=ALONE, **config)()

    return written


def misses(rounds):
    path = twice_the_logs()
    plain, first, confident = in_turn(run(path), errors(path), errors(path, **SCORED), rounds=rounds)
    beside("`errors`, 20M rows / a plain run", first, plain, 1.25)
    beside("the same, ordered by a score / a plain run", confident, plain, 1.25)


PARTS = [misses]
