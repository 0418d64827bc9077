"""The programs that the benchmark times, each in a process of its own: `python programs.py NAME PATH SEGMENTATIONS`.

Each imports only what it needs, and prints its counts and the seconds it took after its imports.
"""

import json
import sys
import time


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def columns_of(segmentations):
    return list(dict.fromkeys(name for columns in segmentations for name in columns))


def duckdb_sets(path, segmentations):
    import duckdb

    sets = ", ".join(f"({', '.join(columns)})" for columns in segmentations)
    keys = ", ".join(columns_of(segmentations))
    query = (
        f"select {keys}, label, prediction, count(*) from '{path}' group by label, prediction, grouping sets ({sets})"
    )
    return timed(lambda: duckdb.sql(query).fetchall())


def duckdb_finest(path, segmentations):
    import duckdb

    query = f"select {', '.join(columns_of(segmentations))}, label, prediction, count(*) from '{path}' group by all"
    return timed(lambda: duckdb.sql(query).fetchall())


def duckdb_join(path, segmentations):
    import duckdb

    def work():
        model, labels = (f"'{path}/{name}/*.parquet'" for name in ("predictions", "labels"))
        for table in (model, labels):
            assert duckdb.sql(f"select count(*) = count(distinct id) from {table}").fetchall()[0][0]
        keys = ", ".join(columns_of(segmentations))
        query = f"select {keys}, label, prediction, count(*) from {model} left join {labels} using (id) group by all"
        return duckdb.sql(query).fetchall()

    return timed(work)


def polars_decode(path, segmentations):
    import polars as pl

    scan = pl.scan_parquet(path).select(*columns_of(segmentations), "label", "prediction")
    return timed(lambda: sum(batch.height for batch in scan.collect_batches()))


def arrow_decode(path, segmentations):
    import pyarrow.parquet as pq

    columns = columns_of(segmentations)
    batches = pq.ParquetFile(path, read_dictionary=columns).iter_batches(
        1_000_000, columns=[*columns, "label", "prediction"]
    )
    return timed(lambda: sum(batch.num_rows for batch in batches))


def our_count(path, segmentations):
    from datetime import date

    import polars as pl

    from segmentgate.config.load import Settings
    from segmentgate.counting.engines import count
    from segmentgate.plan.columns import keys
    from segmentgate.plan.counting import count_spec

    config = Settings.from_mapping({"input": path, "segments": segmentations}).validated()
    seconds, counted = timed(lambda: count(count_spec(config, date.today())))
    cells = pl.concat(counted.counts.cells.values(), how="diagonal")
    return seconds, cells.select(
        *keys(columns_of(segmentations)), pl.col("label", "prediction").cast(int), "rows"
    ).rows()


def our_evaluate(path, segmentations):
    """A hundred calls on a table in memory, after a first one."""
    import polars as pl

    from segmentgate import evaluate

    table, checks = pl.read_parquet(path), [{"metric": name, "min": 0.3} for name in ("recall", "precision", "f1")]
    config = {"segments": [columns for columns in segmentations if len(columns) == 1], "checks": checks}
    evaluate(table, config)
    return timed(lambda: [evaluate(table, config).verdict for _ in range(100)][-1])


def our_intervals(path, segmentations):
    """The seconds that a run spends on intervals."""
    from segmentgate import evaluate
    from segmentgate.metrics.estimate import Estimate

    spent, interval = [], Estimate.interval

    def clocked(*arguments):
        seconds, ends = timed(lambda: interval(*arguments))
        spent.append(seconds)
        return ends

    Estimate.interval = clocked
    checks = [{"metric": name, "min": 0.3} for name in ("recall", "precision", "f1")]
    evaluate(path, {"segments": segmentations, "checks": checks, "evidence": {"decide_by": "interval"}})
    return sum(spent), None


def our_reports(path, segmentations):
    """The seconds that writing every report takes, the import of their code included."""
    import tempfile
    from pathlib import Path

    from segmentgate.config.load import Settings
    from segmentgate.runs import Run
    from segmentgate.stages import assess_rows

    result = assess_rows(Settings.from_file(Path(path)).validated(), Run.start())

    def write():
        from segmentgate.api import Result

        with tempfile.TemporaryDirectory() as folder:
            Result(result).write(folder)

    return timed(write)


def fairlearn(path, segmentations):
    from functools import partial

    import pandas as pd
    from fairlearn.metrics import MetricFrame
    from sklearn.metrics import f1_score, precision_score, recall_score

    scores = {"recall": recall_score, "precision": precision_score, "f1": f1_score}
    metrics = {name: partial(score, zero_division=0) for name, score in scores.items()}

    def work():
        table = pd.read_parquet(path)
        frames = [
            MetricFrame(
                metrics=metrics, y_true=table["label"], y_pred=table["prediction"], sensitive_features=table[columns]
            )
            for columns in segmentations[1:]
        ]
        return frames[0].by_group.to_dict("index")

    return timed(work)


def rapidstats(path, segmentations):
    """At its fastest: text as Categorical, and the table sorted by score once, before it is parted."""
    import polars as pl
    from rapidstats.metrics import roc_auc

    def work():
        columns = columns_of(segmentations)
        table = pl.read_parquet(path).cast(dict.fromkeys(columns, pl.Categorical)).sort("score")
        areas = {"{}": roc_auc(table["label"], table["score"])}
        for name in columns:
            parts = table.select(name, "label", "score").partition_by(name, as_dict=True)
            areas |= {json.dumps({name: key}): roc_auc(rows["label"], rows["score"]) for (key,), rows in parts.items()}
        return areas

    return timed(work)


def sliceline(path, segmentations):
    import pandas as pd
    from sliceline.slicefinder import Slicefinder

    def work():
        positives = pd.read_parquet(path).query("label == 1")
        features, missed = positives.drop(columns=["label", "prediction"]), (positives["prediction"] == 0) * 1.0
        finder = Slicefinder(alpha=0.995, k=1, max_l=2, min_sup=30, verbose=False).fit(features, missed)
        return {name: value for name, value in zip(features.columns, finder.top_slices_[0], strict=True) if value}

    return timed(work)


def our_search(path, segmentations):
    from tests.benchmarks.discovery import search

    return timed(lambda: search(path)[0].segment)


if __name__ == "__main__":
    name, path, segmentations = sys.argv[1:]
    print(json.dumps(globals()[name](path, json.loads(segmentations))))
