"""Speed and memory, each beside a peer measured in the same run."""

import compileall
import json
import os
import shutil
import subprocess
from collections import Counter

import polars as pl

from tests.benchmarks import discovery, tables
from tests.benchmarks.tables import FOLDER, MILLION, SEGMENTATIONS, SIZES
from tests.benchmarks.timing import CHECKS, bare_import, command, in_turn, program, row, timed
from tests.support import ROOT

FIRST_RELEASE = "6affefd"
# The last commit that left page checksums unchecked by default.
BEFORE_CHECKSUMS = "7a1506f"


def hold(equal, peer):
    if not equal:
        raise SystemExit(f"{peer} and segmentgate disagree, so their times cannot be compared.")


def rolled_up(finest):
    """DuckDB's one group-by, as the cells of every segmentation."""
    cells = Counter()
    for *values, label, prediction, rows in finest:
        for columns in SEGMENTATIONS:
            cells[
                *(value if name in columns else None for name, value in zip(SIZES, values, strict=True)),
                label,
                prediction,
            ] += rows
    return cells


def as_cells(rows):
    return {tuple(cell): count for *cell, count in rows}


def written_cells():
    counts = pl.read_parquet(FOLDER / "output/counts.parquet").select("segment", "label", "prediction", "rows")
    return {(*map(json.loads(segment).get, SIZES), int(a), int(b)): rows for segment, a, b, rows in counts.rows()}


def beside_duckdb(title, path, rounds, target=None, more=()):
    ours, peer = program("our_count", path), program("duckdb_finest", path)
    hold(as_cells(ours().result) == rolled_up(peer().result), "DuckDB")
    ours, peer, *others = in_turn(ours, peer, *more, rounds=rounds)
    row(f"{title} / DuckDB's one group-by", ours.work, peer.work, target)
    return ours, *others


def counting(rounds):
    path = tables.usual(100 * MILLION)
    decoders = [program(name, path) for name in ("polars_decode", "arrow_decode")]
    ours, by_polars, by_arrow = beside_duckdb("counting 100M rows", path, rounds, 1, decoders)
    row("counting 100M rows / decoding them with Polars", ours.work, by_polars.work, 2.5)
    row("counting 100M rows / decoding them with pyarrow", ours.work, by_arrow.work, 2.5)


def whole(rounds):
    path = tables.usual(100 * MILLION)
    ours, peer = command(path), program("duckdb_sets", path)
    ours()
    hold(written_cells() == as_cells(peer().result), "DuckDB")
    ours, peer = in_turn(ours, peer, rounds=rounds)
    row("`run`, 100M rows / a DuckDB `GROUPING SETS` script", ours.seconds, peer.seconds, 0.5)
    row("its peak memory / 1 GB", ours.megabytes, 1000, 1, "MB")
    (billion,) = in_turn(command(tables.repeated(100 * MILLION, 10)), rounds=1)
    counted = json.loads((FOLDER / "output" / "report.json").read_bytes())["rows"]["counted"]
    hold(counted == 1_000 * MILLION, "the rows written")
    row("`run`, 1B rows / 100M rows", billion.seconds, ours.seconds, 10)
    row("its peak memory / that at 100M rows", billion.megabytes, ours.megabytes, 1.3, "MB")


def source_of(commit):
    archive, source = FOLDER / f"{commit}.tar", FOLDER / commit
    subprocess.run(["git", "archive", "--output", archive, f"{commit}:pipeline"], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, source)
    compileall.compile_dir(source, quiet=1)
    return source


def release(rounds):
    """A config that names no newer feature, beside the first release."""
    source = source_of(FIRST_RELEASE)
    for title, rows in (("10,000", 10_000), ("100M", 100 * MILLION)):
        path = tables.usual(rows)
        ours, first = in_turn(command(path), command(path, source=source), rounds=rounds)
        row(f"`run`, {title} rows / the first release's", ours.seconds, first.seconds, 1)


def checksums(rounds):
    source = source_of(BEFORE_CHECKSUMS)
    for title, make in (("without", tables.usual), ("with", tables.checksummed)):
        path = make(100 * MILLION)
        ours, before = in_turn(command(path), command(path, source=source), rounds=rounds)
        work = f"`run`, 100M rows {title} page checksums / {BEFORE_CHECKSUMS}, which checks none"
        row(work, ours.seconds, before.seconds, 1.05)


def start_up(rounds):
    path = tables.usual(10_000)
    quick = {
        "`--help`": command(path, "run", "--help"),
        "`validate`": command(path, "validate"),
        "a config error": command(path, codes=[2], segmnets=[]),
    }
    runs = bare_import, command(path), program("our_reports", ROOT / "config.yaml"), *quick.values()
    peer, ours, reports, *others = in_turn(*runs, rounds=rounds)
    row("`run`, 10,000 rows / `import great_expectations`", ours.seconds, peer.seconds, 1.15)
    row("all reports of the example / that import", reports.work, peer.seconds, 0.15)
    for title, timing in zip(quick, others, strict=True):
        row(f"{title} / that import", timing.seconds, peer.seconds, 0.2)


def verify(rounds):
    path, output = tables.usual(10_000), tables.FOLDER / "output"
    command(path)()
    asked = "-m", "segmentgate", "verify", output, "--max-age", "1"
    with_config, plain = command(path, "verify", output, "--max-age", "1"), lambda: timed(*asked, codes=(0, 1))[0]
    peer, *ours = in_turn(bare_import, plain, with_config, rounds=rounds)
    for title, timing in zip(("`verify`", "`verify -c`"), ours, strict=True):
        row(f"{title} / `import great_expectations`", timing.seconds, peer.seconds, 0.1)


def shapes(rounds):
    rows, stores = 10 * MILLION, tables.with_stores(10 * MILLION, 100_000)
    many = {"segments": [*SEGMENTATIONS[1:], "store"]}
    usual, parts, by_store, by_interval, intervals = in_turn(
        command(tables.usual(rows)),
        command(tables.in_parts(rows, 1000)),
        command(stores, **many),
        command(stores, evidence={"decide_by": "interval"}, **many),
        program("our_intervals", stores, many["segments"]),
        rounds=rounds,
    )
    row("`run`, 10M rows in 1,000 files / in one", parts.seconds, usual.seconds, 1.5)
    row("`run`, 10M rows with 100,000 more segments / without", by_store.seconds, usual.seconds, 1.75)
    row(
        "its intervals, deciding by them / the rest of that run",
        intervals.work,
        by_interval.seconds - intervals.work,
        0.15,
    )
    wide = tables.wide(rows, 20)
    four, twenty = in_turn(
        *(program("our_count", wide, [[f"c{n}"] for n in range(size)]) for size in (4, 20)), rounds=rounds
    )
    row("counting 10M rows by 20 columns, each by itself / by 4", twenty.work, four.work, 5)


def memory(rounds):
    for title, make, config in (
        ("CSV", tables.text, {}),
        ("JSON Lines", tables.json_lines, {}),
        ("weighted", tables.weighted, {"columns": {"weight": "weight"}}),
    ):
        small, large = in_turn(*(command(make(rows * MILLION), **config) for rows in (1, 10)), rounds=1)
        row(f"peak memory, {title}, 10M rows / 1M rows", large.megabytes, small.megabytes, None, "MB")


def unkind(rounds):
    for how in tables.UNKIND:
        beside_duckdb(f"counting 20M rows, {how}", tables.unkind(20 * MILLION, how), rounds)


def fairlearn(rounds):
    path = tables.usual(MILLION)
    (ours,), (peer,) = in_turn(command(path), rounds=rounds), in_turn(program("fairlearn", path), rounds=1)
    metrics = pl.read_parquet(FOLDER / "output/metrics.parquet").filter(segmentation="region")
    found = {
        (json.loads(segment)["region"], name): x
        for segment, name, x in metrics.select("segment", "metric", "value").rows()
    }
    hold(
        all(abs(found[region, name] - x) < 1e-9 for region, own in peer.result.items() for name, x in own.items()),
        "Fairlearn",
    )
    row("Fairlearn's `MetricFrame`, 1M rows / `run`", ours.seconds, peer.seconds, 30, at_least=True)


@tables.kept(".parquet")
def planted(path, rows):
    discovery.population(0, rows, drop=0.2).write_parquet(path)


def scores(rounds):
    path, columns = tables.scored(20 * MILLION), list(SIZES)
    plain = {"segments": columns, "evidence": {"min_support": 100, "allow": ["low_support", "undefined"]}}
    scored = plain | {"columns": {"score": "score"}, "score_threshold": 0.5}
    checks = [*CHECKS, {"metric": "roc_auc", "min": 0.9}]
    never = [{"metric": "recall", "min": 0.9}, {"metric": "precision", "min": 0.9}]
    without, run, peer, tune, miss = in_turn(
        command(tables.usual(20 * MILLION), **plain),
        command(path, checks=checks, **scored),
        program("rapidstats", path, [[name] for name in columns]),
        command(path, "tune", codes=[0], checks=checks, **scored),
        command(path, "tune", codes=[1], checks=never, **scored),
        rounds=rounds,
    )
    areas = pl.read_parquet(FOLDER / "output/metrics.parquet").filter(metric="roc_auc").select("segment", "value")
    off = (abs(peer.result[json.dumps(json.loads(segment))] - area) for segment, area in areas.rows())
    hold(max(off) < 0.001, "rapidstats")
    row("`run` with `roc_auc`, 20M distinct scores / without a score", run.seconds, without.seconds, 1.75)
    row("that `run` / rapidstats, which only computes the areas", run.seconds, peer.seconds, 0.5)
    row("its peak memory / 1 GB", run.megabytes, 1000, 1, "MB")
    row("`tune` / that `run`", tune.seconds, run.seconds, 2)
    row("its peak memory / 1 GB", tune.megabytes, 1000, 1, "MB")
    row("`tune` where nothing passes / that `run`", miss.seconds, run.seconds, 3)


def joining(path):
    return command(path / "predictions", columns={"id": "id"}, labels=str(path / "labels"))


def joins(rounds):
    path = tables.apart(20 * MILLION, False)
    ours, peer = in_turn(joining(path), program("duckdb_join", path), rounds=rounds)
    hold(written_cells() == rolled_up(peer.result), "DuckDB")
    row("`run`, 20M rows joined to 20M labels / a DuckDB script that does so", ours.seconds, peer.seconds, 1.25)
    row("its peak memory / 2 GB", ours.megabytes, 2000, 1, "MB")


def large_joins(rounds):
    for kind, as_text in (("integer", False), ("36-character", True)):
        (ours,) = in_turn(joining(tables.apart(100 * MILLION, as_text)), rounds=1)
        row(f"peak memory, 100M rows joined to 100M on {kind} ids / 4 GB", ours.megabytes, 4000, 1, "MB")


def search(rounds):
    ours, peer = in_turn(*(program(name, planted(MILLION)) for name in ("our_search", "sliceline")), rounds=rounds)
    hold(ours.result == peer.result == discovery.PLANTED, "sliceline")
    row("sliceline's search, 1M rows, 10 columns / `discover`'s", ours.work, peer.work, 5, at_least=True)


def spark(rounds):
    os.environ["PYSPARK_SUBMIT_ARGS"] = "--master local[2] --conf spark.ui.enabled=false pyspark-shell"
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    for title, path in (("100M", tables.usual(100 * MILLION)), ("1B", tables.repeated(100 * MILLION, 10))):
        on_spark, alone = in_turn(command(path, engine="spark"), command(path), rounds=1)
        row(f"`run` on Spark `local[2]`, {title} rows / on Polars", on_spark.seconds, alone.seconds, None)


PARTS = [
    counting,
    whole,
    release,
    verify,
    checksums,
    start_up,
    shapes,
    memory,
    unkind,
    scores,
    joins,
    large_joins,
    search,
    fairlearn,
    spark,
]
