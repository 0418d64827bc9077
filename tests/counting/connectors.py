"""One set of rules decides what is read through Spark's connectors too. Hadoop's `viewfs` stands for any of them."""

import json
from uuid import uuid4

import polars as pl
import pytest

from tests.sources.tally import Tally, refusal
from tests.sources.test_checksums import PLAIN, flip_a_one, write
from tests.support import outcomes

SPARK = {"engine": "spark", "segments": ["g"]}


def mounted(spark, folder):
    """A URL for a local folder that only Hadoop can open."""
    name = f"m{uuid4().hex}"
    spark.conf.set(f"fs.viewfs.mounttable.{name}.link./lake", folder.as_uri())
    return f"viewfs://{name}/lake"


class ThroughConnectors:
    """Tests for a class that has the fixture `spark`."""

    @pytest.fixture
    def lake(self, spark, project):
        project.write("out/a.parquet", outcomes(tp=1, g="a"))
        return mounted(spark, project.folder)

    def test_a_connector_reads_the_files_that_a_path_does(self, lake, project):
        project.write("out/plain/b [1] 5%.parquet", outcomes(fn=2, g=1.0).cast({"label": pl.Int8}))
        for rows, value in enumerate(["007", "7", "x%2Fy", "__HIVE_DEFAULT_PARTITION__", "old"], 3):
            project.write(f"out/g={value}/c.parquet", outcomes(tp=rows))
        for name in ("_late.parquet", "_temporary/0/d.parquet"):
            project.write(f"out/{name}", outcomes(fn=9, g="a"))
        project.write("out/plain/_committed_1", json.dumps({"added": ["b [1] 5%.parquet", "e.parquet"], "removed": []}))
        kept = {"a": 1, "1": 2, "007": 3, "7": 4, "x/y": 5, None: 6}
        tally = Tally([f"{lake}/out", f"{lake}/out/a.parquet", f"{lake}/out/g=*"], filter={"g": list(kept)}, **SPARK)
        assert (tally.by("g"), tally.filtered) == (kept, 7)
        assert sorted(file.rows for file in tally.counted.inputs) == [1, 2, 3, 4, 5, 6, 7]
        places = [doubt.subject["path"] for doubt in tally.counted.doubts]
        assert places == [f"{lake}/out/_late.parquet", f"{lake}/out/plain/e.parquet"]

    @pytest.mark.parametrize(
        ("name", "content", "words"),
        [
            ("out/b.parquet", "", "b.parquet is empty"),
            ("out/b.parquet", "PAR1 and no more", "b.parquet is damaged"),
            ("out/b.parquet", outcomes(fn=1), 'column "g" is not in viewfs://'),
            ("out/.hoodie/hoodie.properties", "", "Hudi table"),
            ("out/_delta_log/0.json", "{}", "does not open a Delta table"),
            ("_delta_log/0.json", "{}", "part of the Delta table"),
            ("metadata/v1.metadata.json", "{}", "Iceberg table"),
        ],
    )
    def test_a_connector_refuses_what_a_path_does(self, lake, project, name, content, words):
        project.write(name, content)
        assert words in refusal(f"{lake}/out", **SPARK)

    def test_what_a_connector_cannot_read_is_bad_input(self, lake, project):
        project.write("t.csv", "label,prediction,g\n1,1,a\n")
        project.write("_late.parquet", outcomes(tp=1, g="a"))
        assert "does not exist" in refusal(f"{lake}/absent", **SPARK)
        assert "only Parquet" in refusal(f"{lake}/t.csv", **SPARK)
        assert "Rename it" in refusal(f"{lake}/_late.parquet", **SPARK)
        assert "Spark cannot open" in refusal("nosuch:///scores", **SPARK)

    def test_checksums_are_checked_on_spark(self, lake, project):
        flip_a_one(write(project.folder / "t.parquet", outcomes(tp=100, g="a").to_arrow(), **PLAIN))
        for location in ("t.parquet", f"{lake}/t.parquet"):
            assert "fails its checksum" in refusal(location, **SPARK)

    def test_tables_are_joined_through_a_connector(self, lake, project):
        rows = outcomes(tp=3, fn=2, g="a").with_row_index("id").cast({"id": pl.Int64})
        project.write("t.parquet", rows.drop("label"))
        project.write("labels.parquet", rows.select("id", "label"))
        tally = Tally(f"{lake}/t.parquet", labels=f"{lake}/labels.parquet", columns={"id": "id"}, **SPARK)
        assert tally.matrix() == {("1", "1"): 3, ("1", "0"): 2}

    def test_what_spark_itself_writes_raises_no_doubt(self, spark, project):
        """A real stream's log, with its compaction, and real checksums."""
        for batch in range(4):
            project.write(f"in/{batch}.parquet", outcomes(tp=2, g=f"a {batch % 2}/b"))
        spark.conf.set("spark.sql.streaming.fileSink.log.compactInterval", "3")
        stream = spark.readStream.schema("label long, prediction long, g string").option("maxFilesPerTrigger", 1)
        writer = stream.parquet(str(project.folder / "in")).writeStream.partitionBy("g").trigger(availableNow=True)
        writer.start(str(project.folder / "sink"), checkpointLocation=str(project.folder / "at")).awaitTermination()
        assert (project.folder / "sink/_spark_metadata/2.compact").exists()
        tally = Tally("sink", segments=["g"])
        assert (tally.by("g"), tally.counted.doubts) == ({"a 0/b": 4, "a 1/b": 4}, [])
        lost = next(project.folder.glob("sink/*/*.parquet"))
        lost.unlink()
        assert [doubt.subject for doubt in Tally("sink").counted.doubts] == [{"path": str(lost)}]
