"""Both engines are held to the same results. Spark is real, bound to loopback, with its UI off."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import date, datetime
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import segmentgate
from segmentgate.config.load import Settings
from segmentgate.misses import find_misses
from segmentgate.rows import spark as spark_engine
from segmentgate.rows.joins import joined
from segmentgate.rows.wrong_rows import Asked
from tests.candidates.tables import FLOOR, three_models
from tests.counting import test_sets
from tests.counting.connectors import ThroughConnectors, mounted
from tests.counting.test_bins import SCORED as SCORED_BY_G
from tests.counting.test_bins import TABLES, areas_off
from tests.counting.test_counter import counts_of
from tests.metrics import test_other_answers
from tests.support import RECALL_FLOOR, ROOT, gate, outcomes, value

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.filterwarnings("ignore::FutureWarning")]
LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false"}
# The tables are tiny, so planning and compiling a query take longer than running it.
QUICK = {
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.codegen.wholeStage": "false",
}
QUICK_WORKERS = {"spark.python.daemon.module": "tests.counting.spark_daemon"}
SUBMIT = Path(sys.executable).with_name("spark-submit")
ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "AWS_EC2_METADATA_DISABLED": "true",
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "PYTHONPATH": os.pathsep.join([str(Path(segmentgate.__file__).parent.parent), str(ROOT)]),
}
SCORED = {"columns": {"score": "score"}, "score_threshold": 0.7, "max_invalid": 0.2, "max_unlabeled": 0.2}
CONFIGS = {
    "null segments, a Float32 threshold and invalid rows": SCORED | {"segments": ["g", ["g", "code"]]},
    "weights, a baseline and score metrics": SCORED
    | {
        "columns": {"score": "score", "weight": "weight"},
        "baseline": {"column": "old"},
        "segments": ["g"],
        "checks": [{"metric": "f1", "against": "baseline", "min_difference": 0}, {"metric": "roc_auc", "min": 0.5}],
    },
    "derived columns, a filter and a window": SCORED
    | {
        "derive": {"band": {"column": "weight", "bins": [1, 2]}, "week": {"column": "at", "every": "week"}},
        "segments": ["band", "week"],
        "filter": {"code": ["007"]},
        "window": {"column": "at", "days": 10},
    },
    "counts and groups": SCORED
    | {
        "columns": {"score": "score", "count": "n"},
        "derive": {"agent": {"column": "code", "groups": {"Bond": ["007"]}, "other": "other"}},
        "segments": ["agent"],
        "filter": {"old": [1]},
    },
    "no labels": SCORED
    | {
        "labels": "none",
        "max_unlabeled": 0,
        "segments": ["g"],
        "checks": [{"metric": "selection_rate", "at": {"top": 0.6}, "against": "highest", "min_ratio": 0.8}],
    },
    "multiclass": {"task": "multiclass", "columns": {"label": "g", "prediction": "old"}, "max_unlabeled": 1},
}


def flags(settings):
    return [part for name, text in settings.items() for part in ("--conf", f"{name}={text}")]


def need_spark():
    if not find_spec("pyspark") or not shutil.which("java"):
        pytest.skip("needs Java and the extra `spark`: run `make spark`")


@contextmanager
def session(master):
    need_spark()
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        for name, text in ENVIRONMENT.items():
            patch.setenv(name, text)
        settings = LOOPBACK | {"spark.ui.showConsoleProgress": "false", "spark.sql.session.timeZone": "UTC"}
        started = SparkSession.builder.master(master).config(map=settings | QUICK | QUICK_WORKERS).getOrCreate()
        try:
            yield started
        finally:
            started.stop()


@contextmanager
def connect_server(folder):
    """The address of a Spark Connect server, which runs in a process of its own."""
    need_spark()
    pytest.importorskip("grpc", reason="needs the extra `spark-connect`: run `make spark`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        *(SUBMIT, "--master", "local[2]", *flags(LOOPBACK | QUICK | QUICK_WORKERS)),
        *("--conf", "spark.connect.grpc.binding.address=127.0.0.1"),
        *("--conf", f"spark.connect.grpc.binding.port={port}"),
        *("--conf", "spark.sql.session.timeZone=UTC"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
    ]
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=folder, env=os.environ | ENVIRONMENT, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 300
        while b"Spark Connect server started" not in log.read_bytes():
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"sc://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, rows, folder = np.random.default_rng(0), 3_000, tmp_path_factory.mktemp("table")
    table = pl.DataFrame(
        {
            "g": rng.choice(["a", " a", "nan", ""], rows),
            "code": rng.choice(["007", "7"], rows),
            "label": pl.Series(rng.choice([0, 1, np.nan], rows, p=[0.5, 0.45, 0.05])),
            "score": pl.Series(
                rng.choice([0.1, 0.5, 0.7, 0.9, np.nan], rows, p=[0.3, 0.2, 0.3, 0.17, 0.03]), dtype=pl.Float32
            ),
            "old": rng.integers(0, 2, rows),
            "weight": rng.choice([0, 0.5, 1.5, 2, -1], rows, p=[0.1, 0.3, 0.3, 0.28, 0.02]),
            "at": [datetime(2026, 3, day, 23) for day in rng.integers(1, 20, rows)],
            "n": rng.integers(0, 5, rows),
        }
    )
    table.with_columns(pl.col("g").replace("", None)).write_parquet(folder / "all.parquet", row_group_size=500)
    for (code,), part in pl.read_parquet(folder / "all.parquet").partition_by("code", as_dict=True).items():
        part.drop("code").write_parquet(folder / f"parts/code={code}/0.parquet", mkdir=True)
    return folder


def hold_equal(data, folder, config, **engine):
    expected, found = (
        gate(table, date(2026, 3, 15), **config, **more)
        for table, more in ((folder / "all.parquet", {}), (data, engine))
    )
    assert_frame_equal(found.metrics, expected.metrics)
    assert_frame_equal(found.findings, expected.findings)
    assert found._assessment.rows == expected._assessment.rows


class AnySession:
    """What holds with Spark Connect and without."""

    def test_a_file_url_is_read_as_its_path_is(self, spark, folder):
        hold_equal((folder / "parts").as_uri(), folder, SCORED | {"segments": ["code"]}, engine="spark")

    def test_spark_compares_candidates_as_one_machine_does(self, spark):
        table, config = three_models(), {"segments": ["g"], "checks": FLOOR}
        there = spark.createDataFrame(table.cast({"id": pl.Int64}).to_arrow()).repartition(2)
        expected, found = (segmentgate.compare(each, config, predictions=["m1", "m2"]) for each in (table, there))
        assert found.report["candidates"] == expected.report["candidates"]
        config["columns"] = {"id": "id", "prediction": "m2"}
        assert segmentgate.compare({"here": table, "there": there}, config).best == "here"

    def test_spark_joins_as_one_machine_does(self, spark, monkeypatch):
        monkeypatch.setattr(joined, "PART_ROWS", 30)
        table = outcomes(tp=30, fn=20, fp=10, tn=40).with_row_index("id").cast({"id": pl.Int64})
        labels = table.select(pl.col("id").cast(pl.String), "label", g=(pl.col("id") % 3).cast(pl.String))
        model = table.vstack(table[:5]).select("id", "prediction")
        old = table.with_columns(label="prediction")
        config = {"columns": {"id": "id"}, "segments": ["g"], "repeats": "drop", "baseline": {"input": old}}
        expected = gate(model, labels={"input": labels}, **config)
        there, labels_there = (spark.createDataFrame(each.to_arrow()).repartition(2) for each in (model, labels))
        found = gate(there, labels={"input": labels_there}, **config)
        assert_frame_equal(found.metrics, expected.metrics)
        assert found._assessment.rows == expected._assessment.rows
        assert found._assessment.doubts == expected._assessment.doubts != []

    @pytest.mark.parametrize("joins", [False, True])
    def test_spark_finds_the_misses_that_one_machine_does(self, spark, tmp_path, joins):
        table = outcomes(tp=30, fn=40, fp=10, tn=40).with_row_index("id")
        table = table.with_columns(
            score=pl.col("id") / 200, g=pl.col("id") % 2, meta=pl.struct(tags=pl.concat_list("id"))
        )
        for number in range(2):  # Each layout is a task's.
            part = table[60 * number : 60 * number + 60].with_columns(pl.col("g").cast([pl.Int8, pl.Int64][number]))
            part.write_parquet(tmp_path / f"in/{number}.parquet", mkdir=True)
        table.select("id", "label").write_parquet(tmp_path / "labels.parquet")
        config = {"input": str(tmp_path / "in"), "engine": "spark", "columns": {"score": "score", "id": "id"}}
        config |= {"labels": {"input": str(tmp_path / "labels.parquet")}} if joins else {"columns": {"score": "score"}}
        asked = Asked({"g": "1"}, "fn", limit=18)
        wrong = find_misses(Settings.from_mapping(config).validated(), date(2026, 3, 1), asked).wrong
        assert wrong.total == 20
        assert wrong.rows.select(table.columns).equals(table.filter(label=1, prediction=0, g=1).head(18))

    def test_spark_counts_tags_as_one_machine_does(self, spark):
        table = outcomes(tp=60, fn=20, fp=10, tn=30).with_columns(tags=pl.Series([["a", "b", "a"], ["b"], []] * 40))
        found = gate(spark.createDataFrame(table.to_arrow()).repartition(2), segments=["tags"])
        assert_frame_equal(found.metrics, gate(table, segments=["tags"]).metrics)
        assert found._assessment.measured.counts.list_columns == {"tags"}

    def test_spark_counts_strata_as_one_machine_does(self, spark):
        table = outcomes(tp=60, fn=20, fp=10, tn=40).with_row_index().cast(pl.Int64)
        table = table.with_columns(queue=pl.col("index") % 2, label=pl.when(pl.col("index") % 3 > 0).then("label"))
        found = gate(spark.createDataFrame(table.to_arrow()).repartition(2), sampled_by=["prediction", "queue"])
        assert_frame_equal(found.metrics, gate(table, sampled_by=["prediction", "queue"]).metrics)

    def test_spark_counts_clusters_as_one_machine_does(self, spark):
        table = outcomes(tp=60, fn=20, fp=10, tn=40).with_columns(patient=pl.int_range(130) // 5, score="prediction")
        columns = {"cluster": "patient", "score": "score"}
        found = gate(spark.createDataFrame(table.to_arrow()).repartition(2), columns=columns)
        assert_frame_equal(found.metrics, gate(table, columns=columns).metrics)


class TestLocal(AnySession, ThroughConnectors):
    @pytest.fixture(scope="class")
    @classmethod
    def spark(cls):
        with session("local[2,2]") as started:
            yield started

    @pytest.mark.parametrize("name", CONFIGS)
    def test_files_and_dataframes_give_what_polars_gives(self, spark, folder, name):
        hold_equal(folder / "parts", folder, CONFIGS[name], engine="spark")
        hold_equal(spark.read.parquet(str(folder / "all.parquet")).repartition(3), folder, CONFIGS[name])

    def test_sample_chooses_the_same_rows(self, spark, project):
        ids = pl.int_range(3000, eager=True)
        table = pl.DataFrame({"id": "r" + ids.cast(pl.String), "s": ids % 101 / 100, "g": ids % 3})
        config = {"columns": {"id": "id", "score": "s"}, "score_threshold": 0.8, "segments": ["g"]}
        config["checks"] = [{"metric": "recall", "min": 0.2}]
        frame = spark.read.parquet(str(project.write("t.parquet", table))).repartition(3)
        here, there = (segmentgate.sample(data, config, rows=300, columns=["g"]) for data in (table, frame))
        assert here.rows.equals(there.rows)
        assert here.report == there.report

    def test_a_connector_gives_what_polars_gives(self, spark, folder):
        config = CONFIGS["derived columns, a filter and a window"]
        hold_equal(mounted(spark, folder) + "/parts", folder, config, engine="spark")

    def test_many_scores_are_binned_on_the_executors(self, spark, project):
        table = TABLES["a small segment apart"]()
        table.write_parquet("many.parquet")
        frame = spark.read.parquet(str(project.folder / "many.parquet")).repartition(2)
        scores = counts_of(frame, **SCORED_BY_G).scores["g",]
        assert max(areas_off(table, scores).values()) < 0.001

    def test_free_text_answers(self, spark):
        table, config = test_other_answers.TABLE, test_other_answers.WRONG
        found = gate(spark.createDataFrame(table.to_arrow()).repartition(2), **config)
        assert_frame_equal(found.metrics, gate(table, **config).metrics)

    def test_sets_of_classes(self, spark, project):
        path = project.write("sets.parquet", test_sets.LISTS)
        expected = test_sets.of(test_sets.LISTS).metrics
        assert test_sets.of(spark.read.parquet(str(path)).repartition(3)).metrics.equals(expected)
        wide = project.write("wide.parquet", test_sets.WIDE)
        assert test_sets.of(wide, columns=test_sets.PATTERNS, engine="spark").metrics.equals(expected)

    def test_a_float32_score_meets_its_threshold(self, spark):
        frame = spark.createDataFrame([(1, 0.7, "x")], "label int, score float, `a.b` string")
        assert value(gate(frame, segments=["a.b"], **SCORED), "recall", **{"a.b": "x"}) == 1

    def test_paths_lead_into_dataframes_and_json_lines(self, spark, tmp_path):
        from pyspark.ml.linalg import Vectors

        rows = [(1, Vectors.dense(0.1, 0.9), ("EU",)), (1, Vectors.sparse(2, {0: 1.0}), ("US",))]
        frame = spark.createDataFrame(rows, ["label", "p", "meta"])
        frame.coalesce(1).write.json(str(tmp_path / "out"))
        config = {"columns": {"score": "p[1]"}, "score_threshold": 0.5, "segments": ["meta._1"]}
        assert spark_engine.spark_columns(frame) == ["label", "p", "meta", "meta._1"]
        for found in (gate(frame, **config), gate(tmp_path / "out", engine="spark", **config)):
            assert [value(found, "recall", **{"meta._1": region}) for region in ("EU", "US")] == [1, 0]

    def test_a_retried_task_counts_once(self, spark, folder, tmp_path):
        def flaky(batches):
            from pyspark import TaskContext

            yield from batches
            if TaskContext.get().attemptNumber() == 0:
                (tmp_path / "failed").touch()
                raise OSError("lost after its rows were counted")

        frame = spark.read.parquet(str(folder / "all.parquet")).repartition(2)
        hold_equal(frame.mapInArrow(flaky, frame.schema), folder, SCORED)
        assert (tmp_path / "failed").exists()

    def test_tune_and_discover(self, spark, folder, project):
        project.configure(input=str(folder / "parts"), segments=["g"], **SCORED)
        for command, key in (("tune", "passing"), ("discover", "searched")):
            project.command(command).expect(0)
            project.command(command, "--engine", "spark", "-o", "spark").expect(0)
            assert project.json(f"spark/{command}.json")[key] == project.json(f"reports/{command}.json")[key]

    def test_a_mistake_found_on_an_executor_keeps_its_message(self, spark, project):
        project.configure(outcomes(tp=2, g=[[1, 2]]), segments=["g"], engine="spark").command("run").expect(
            2, '"g"', "nested"
        )

    def test_what_spark_cannot_do_is_refused_by_name(self, spark, project):
        outcomes(tp=2).write_delta("delta")
        for location in ("delta", Path("delta").absolute().as_uri()):
            project.configure(input=location, engine="spark").command("run").expect(2, "Delta", "segmentgate.evaluate")
        with pytest.raises(segmentgate.InputError, match="engine: spark"):
            gate(outcomes(tp=1), engine="spark")


class TestConnect(AnySession):
    @pytest.fixture(scope="class")
    @classmethod
    def spark(cls, tmp_path_factory):
        with connect_server(tmp_path_factory.mktemp("server")) as address, pytest.MonkeyPatch.context() as patch:
            from pyspark.sql import SparkSession

            patch.setenv("SPARK_REMOTE", address)
            patch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # PySpark would set it, and leave it to later tests.
            started = SparkSession.Builder().getOrCreate()  # The shared builder remembers an earlier master.
            assert type(started).__module__ == "pyspark.sql.connect.session"
            yield started
            started.stop()

    def test_files_and_dataframes_give_what_polars_gives(self, spark, folder):
        config = CONFIGS["derived columns, a filter and a window"]
        hold_equal(folder / "parts", folder, config, engine="spark")
        hold_equal(spark.read.parquet(str(folder / "all.parquet")).repartition(3), folder, config)

    def test_a_store_that_cannot_be_listed_is_refused(self, spark):
        with pytest.raises(segmentgate.InputError, match="cannot list every file"):
            gate("viewfs://lake/scores", engine="spark")

    def test_the_command_finds_the_server_in_the_environment(self, spark, folder, project):
        project.configure(input=(folder / "parts").as_uri(), engine="spark", segments=["code"], **SCORED)
        project.spawn("run", "--report-only").expect(0)
        assert all(f"code={code}" in Path("reports/metrics.csv").read_text() for code in ("007", "7"))


def test_spark_submit_on_a_cluster_of_two_executors(folder, project):
    need_spark()
    project.configure(
        input=str(folder / "parts"), checks=RECALL_FLOOR, **CONFIGS["derived columns, a filter and a window"]
    )
    project.command("run", "--as-of", "2026-03-15", "-o", "polars", "--report-only").expect(0)
    script = project.write("gate.py", "from segmentgate.__main__ import main\n\nmain()\n")
    submit = [SUBMIT, "--master", "local-cluster[2,1,1024]", *flags(LOOPBACK | QUICK), script]
    environment = os.environ | ENVIRONMENT | {"SPARK_WORKER_DIR": str(project.folder / "work")}
    arguments = ["run", "--as-of", "2026-03-15", "--engine", "spark", "--report-only"]
    done = subprocess.run(
        [*submit, *arguments], env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    assert_frame_equal(*(pl.read_parquet(f"{name}/counts.parquet").drop("run_id") for name in ("polars", "reports")))


def test_without_the_extra_or_java_the_message_says_what_to_install(project, monkeypatch):
    project.configure(outcomes(tp=1), engine="spark")
    monkeypatch.setattr(spark_engine, "find_spec", lambda name: None)
    project.command("run").expect(2, '".[spark]"')
