"""Clusters in stored runs, and in the commands that count by themselves."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.metrics.test_clusters import BY_INTERVAL, EVERYTHING, patients

pytestmark = pytest.mark.usefixtures("quick_judge")

CHECKS = [{"metric": "recall", "at": {"fpr": 0.3}, "against": "baseline", "min_difference": -0.5}]
CLUSTERED = EVERYTHING | {"columns": EVERYTHING["columns"] | {"cluster": "cluster"}, "checks": CHECKS}
EXACT = CLUSTERED | {"stored_scores": "exact"}


def results(folder):
    tables = (pl.read_parquet(f"{folder}/{name}.parquet") for name in ("metrics", "findings"))
    return pl.concat(table.select("segment", "metric", "value", "low", "high") for table in tables)


def test_runs_that_share_clusters_are_judged_as_one_table(project):
    table = patients()
    project.configure(table, **EXACT).command("run", "-o", "whole").expect(0)
    project.write("a.parquet", table.gather_every(2))
    project.write("b.csv", table.gather_every(2, 1).cast({"cluster": pl.Float64}).write_csv())
    for name in ("a.parquet", "b.csv"):
        project.configure(input=name, **EXACT).command("run", "-o", name[0]).expect(0)
    project.command("judge", "a", "b", "-o", "both").expect(0)
    project.command("judge", "both", "-o", "again").expect(0)
    for folder in ("both", "again"):
        assert_frame_equal(results(folder), results("whole"), abs_tol=1e-6)


def test_no_file_holds_a_cluster_and_the_reports_say_that_they_count(project):
    table = patients().with_columns(cluster=pl.format("secret-{}", "cluster"))
    project.configure(table, **CLUSTERED).command("run").expect(0)
    for path in (project.folder / "reports").rglob("*.*"):
        assert "secret" not in str(pl.read_parquet(path).rows() if path.suffix == ".parquet" else path.read_bytes())
    assert "allow for the clusters" in (project.folder / "reports/summary.md").read_text()
    assert "taken to be independent" in (page := (project.folder / "reports/report.html").read_text())
    assert "Rows are taken to be independent" not in page


def test_runs_that_differ_in_their_clusters_are_refused(project):
    project.configure(patients()).command("run", "-o", "plain").expect(0)
    project.configure(patients(seed=1), columns={"cluster": "cluster"}).command("run", "-o", "clustered").expect(0)
    for runs in (["plain", "clustered"], ["plain"]):
        project.command("judge", *runs).expect(2, "`columns.cluster`")
    project.configure(baseline={"run": "clustered"}).command("run").expect(2, "`columns.cluster`")


def test_a_baseline_run_has_its_own_clusters(project):
    check = {"metric": "recall", "against": "baseline", "min_difference": -0.15}
    config = {"columns": {"cluster": "cluster"}, "evidence": BY_INTERVAL, "accept": "baseline_rows_differ"}
    for clusters, code in ((pl.col("cluster"), 0), (pl.lit(1), 3)):
        project.configure(patients(seed=1).with_columns(cluster=clusters), **config).command("run", "-o", "old")
        project.configure(patients(), baseline={"run": "old"}, checks=[check], **config).command("run").expect(code)


@pytest.mark.parametrize("decide_by", ["interval", "value"])
def test_tune_agrees_with_runs_at_the_end_of_its_range(project, decide_by):
    checks = [
        {"metric": "recall", "min": 0.57},
        {"metric": "recall", "against": "baseline", "min_difference": -0.4},
        {"metric": "recall", "at": {"fpr": 0.3}, "min": 0.1},
        {"metric": "roc_auc", "min": 0.6},
    ]
    config = CLUSTERED | {"checks": checks, "evidence": {"decide_by": decide_by}}
    table = patients().with_columns(pl.col("score").round(1))
    project.configure(table, **config).command("tune").expect(0)
    (passing,) = project.json("reports/tune.json")["passing"]
    for threshold, passes in ((passing["to"], True), (passing["to"] + 0.05, False)):
        assert (project.configure(score_threshold=threshold, **config).command("run").code == 0) == passes


def test_discover_does_not_take_a_few_bad_clusters_for_a_weak_segment(project):
    cluster = np.arange(40_000) // 100
    store = np.where(cluster < 3, "few", np.where(cluster < 100, "weak", "sound"))
    missed = (cluster < 2) | (cluster % 10 == 0) | ((store == "weak") & (cluster % 2 == 0))
    table = pl.DataFrame({"cluster": cluster, "store": store, "label": 1, "prediction": (~missed).astype(int)})
    for columns, expected in (({}, {"few", "weak"}), ({"cluster": "cluster"}, {"weak"})):
        project.configure(table, columns=columns).command("discover", "--column", "store").expect(0)
        assert {each["segment"]["store"] for each in project.json("reports/discover.json")["segments"]} == expected


def test_clusters_may_come_with_the_labels(project):
    table = patients().with_row_index("id")
    project.configure(table, columns={"cluster": "cluster"}).command("run", "-o", "whole").expect(0)
    project.write("labels.parquet", table.select("id", "label", "cluster").reverse())
    config = {"columns": {"id": "id", "cluster": "cluster"}, "labels": {"input": "labels.parquet"}}
    project.configure(table.drop("label", "cluster"), **config).command("run").expect(0)
    assert_frame_equal(results("reports"), results("whole"))
