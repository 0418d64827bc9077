"""A score for each class, held to scikit-learn."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from segmentgate.counting.histogram import by_class
from segmentgate.errors import InputError
from segmentgate.rows.class_scores import ranking
from tests.counting.test_engines import session
from tests.support import finding, gate, measured, value

pytestmark = pytest.mark.usefixtures("quick_judge")
NAMES = ["cat", "dog", "bird", "fish"]
COLUMNS = [f"p_{name}" for name in NAMES]
TOP_2 = {"metric": "accuracy", "at": {"top_k": 2}, "min": 0.1}
AREAS = [{"metric": name, "min": 0.1} for name in ("roc_auc", "macro_roc_auc", "macro_average_precision")]
CHECKS = [TOP_2, *AREAS, {"metric": "log_loss", "max": 50}]
BASE = {"task": "multiclass", "columns": {"scores": "p_*"}, "segments": ["shop"], "checks": CHECKS}


def animals(rows=300, seed=0, ties=False):
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    odds = np.exp(rng.normal(size=(rows, 4)) + 1.5 * np.eye(4)[labels])
    odds = np.ceil(odds) if ties else odds
    scores = pl.DataFrame(odds / odds.sum(1, keepdims=True), COLUMNS)
    shops = rng.choice(["a", "b", "c"], rows, p=[0.6, 0.3, 0.1])
    return scores.with_columns(id=np.arange(rows), label=np.array(NAMES)[labels], shop=shops, w=rng.gamma(2, size=rows))


def run(table, columns=None, **config):
    return gate(table, **BASE | {"columns": {"scores": "p_*"} | (columns or {})} | config)


def hold_to_scikit_learn(result, table, weighted=False, within=1e-9):
    for segment in ({}, {"shop": "a"}, {"shop": "c"}):
        rows = table.filter(True, **segment)
        scores, labels = rows[COLUMNS].to_numpy(), rows["label"].replace_strict(NAMES, range(4)).to_numpy()
        weights = {"sample_weight": rows["w"].to_numpy() if weighted else None}
        for name, oracle in (
            ("roc_auc", metrics.roc_auc_score),
            ("average_precision", metrics.average_precision_score),
        ):
            each = {NAMES[own]: oracle(labels == own, scores[:, own], **weights) for own in set(labels)}
            assert {own: value(result, name, own, **segment) for own in each} == pytest.approx(each, abs=within)
            assert value(result, f"macro_{name}", **segment) == pytest.approx(np.mean([*each.values()]), abs=within)
        assert value(result, "log_loss", **segment) == pytest.approx(
            metrics.log_loss(labels, scores, labels=range(4), **weights)
        )
        assert value(result, "accuracy", **segment) == pytest.approx(
            metrics.accuracy_score(labels, scores.argmax(1), **weights)
        )
        # scikit-learn ranks the later of equal scores higher.
        top = metrics.top_k_accuracy_score(3 - labels, scores[:, ::-1], k=2, labels=range(4), **weights)
        assert found(result, **segment) == pytest.approx(top)


def found(result, **segment):
    own = result.findings.filter(metric="accuracy")
    return finding(SimpleNamespace(findings=own), **segment)["value"]


def same(first, second):
    assert first.metrics.select(pl.exclude(pl.Float64)).equals(second.metrics.select(pl.exclude(pl.Float64)))
    for name in ("value", "low", "high"):
        for table in ("metrics", "findings"):
            ours, theirs = (getattr(each, table)[name].to_numpy() for each in (first, second))
            assert ours == pytest.approx(theirs, nan_ok=True, abs=1e-7)


@pytest.mark.parametrize(
    ("seed", "ties", "weighted"), [(0, False, False), (1, True, False), (2, True, True), (3, False, True)]
)
def test_small_tables_equal_scikit_learn(seed, ties, weighted):
    table = animals(seed=seed, ties=ties)
    hold_to_scikit_learn(run(table, {"weight": "w"} if weighted else {}), table, weighted)


@pytest.mark.parametrize(
    ("rows", "ties", "weighted"), [(900, False, False), (20_000, False, True), (20_000, True, False)]
)
def test_bins_keep_the_areas_close(monkeypatch, rows, ties, weighted):
    monkeypatch.setattr(by_class, "EXACT_PAIRS", 100)
    monkeypatch.setattr(ranking, "BATCH_SCORES", rows)
    # One shop's scores lie close together, where the whole table's bins cannot order them.
    squeezed = (pl.when(shop="c").then(0.25 + (pl.col(n) - 0.25) / 1e4).otherwise(n).alias(n) for n in COLUMNS)
    table = animals(rows, ties=ties).with_columns(squeezed).sort("label")
    result = run(table, {"weight": "w"} if weighted else {})
    hold_to_scikit_learn(result, table, weighted, within=1e-9 if rows < 1_000 else 0.001)


def vector(scores, sparse):
    filled = [place for place, score in enumerate(scores) if score]
    if sparse:
        return {"type": 0, "size": len(scores), "indices": filled, "values": [scores[place] for place in filled]}
    return {"type": 1, "size": None, "indices": None, "values": list(scores)}


def test_every_way_to_write_the_scores_agrees():
    table = animals(60).with_columns(p_cat=pl.col("p_cat") * (pl.col("id") % 3 > 0))
    expected, rows = run(table), table[COLUMNS].rows()
    same(run(table, {"scores": dict(zip(NAMES, COLUMNS, strict=True))}), expected)
    lists = pl.Series([list(row) for row in rows])
    vectors = pl.Series([vector(row, number % 2 == 0) for number, row in enumerate(rows)])
    for column in (lists, lists.cast(pl.Array(pl.Float64, 4)), vectors, pl.Series([str(list(row)) for row in rows])):
        same(run(table.with_columns(probs=column), {"scores": "probs"}, class_order=NAMES), expected)


def test_unusable_scores_make_a_row_invalid():
    probs = [[1.0], [0.9, 0.1], [0.5, 0.5], [0.2, 0.8], None, [], [0.1, None], [float("nan"), 0.2], [0.1, 0.2, 0.7]]
    table = {"label": [0, 0, 1, 1, 0, 0, 0, 0, 0], "probs": probs, "shop": "a"}
    with pytest.raises(InputError, match=r"6 of 9 rows are invalid.*a list of another length"):
        run(table, {"scores": "probs"})
    result = run(table, {"scores": "probs"}, max_invalid=0.7)
    assert (value(result, "accuracy"), measured(result, "log_loss")["support"]) == (pytest.approx(2 / 3), 3)


def test_a_prediction_column_stands_and_top_k_goes_by_the_scores():
    table = animals().with_columns(p_said="label")
    result = run(table, {"prediction": "p_said"})
    assert (value(result, "accuracy"), found(result)) == (1, found(run(table.drop("p_said"))))


def test_counts_and_recoded_labels_equal_the_rows_written_out():
    table = animals(80).with_columns(n=pl.col("id") % 4)
    expanded_rows = table[np.arange(80).repeat(table["n"])]
    coded = table.with_columns(pl.col("label").replace("cat", "7"))
    same(run(coded, {"count": "n", "weight": "w"}, recode={"label": {7: "cat"}}), run(expanded_rows, {"weight": "w"}))


@pytest.mark.parametrize("binned", [False, True])
def test_clusters_of_copies_widen_every_interval(monkeypatch, binned):
    monkeypatch.setattr(by_class, "EXACT_PAIRS", 100 if binned else 10**6)
    table = pl.concat([animals(400)] * 8)
    results = run(table), run(table, {"cluster": "id"}), run(table.head(400))
    apart, clustered, once = (each.findings.filter(segment="{}") for each in results)
    assert clustered["value"].to_list() == pytest.approx(apart["value"].to_list())
    ratios = (clustered["high"] - clustered["low"]) / (once["high"] - once["low"])
    assert ratios.is_between(0.65, 1.6).all(), ratios


def test_a_baseline_in_the_table_in_its_own_and_in_a_run(tmp_path, project):
    table, checks = (
        animals(),
        [{**check, "min": None, "max": None, "against": "baseline", "min_difference": -1} for check in CHECKS],
    )
    old = table.with_columns(pl.col(COLUMNS).shuffle(0))
    old.reverse().write_parquet(tmp_path / "old.parquet")
    project.configure(**BASE)
    project.command("run", str(tmp_path / "old.parquet"), "--output", str(tmp_path / "run")).expect(0)
    expected = (run(table).findings["value"] - run(old).findings["value"]).to_list()
    beside = table.hstack(old.select(pl.col(COLUMNS).name.replace("p_", "p_old_")))
    for result in (
        run(beside, baseline={"scores": "p_old_*"}, checks=checks),
        run(table, {"id": "id"}, baseline={"input": tmp_path / "old.parquet"}, checks=checks),
        run(table, baseline={"run": tmp_path / "run"}, checks=checks),
    ):
        assert result.findings["value"].to_list() == pytest.approx(expected)


def test_lists_go_through_a_join(tmp_path):
    table = animals()
    table.select("id", "label").tail(280).write_parquet(tmp_path / "labels.parquet")
    lists = table.select("id", "shop", probs=pl.concat_list(COLUMNS))
    config = {"labels": tmp_path / "labels.parquet", "class_order": NAMES, "max_unlabeled": 0.5, "repeats": "drop"}
    result = run(pl.concat([lists, lists.head(5)]), {"scores": "probs", "id": "id"}, **config)
    hold_to_scikit_learn(result, table.tail(280))


def test_an_audit_selects_by_the_highest_score():
    table = animals().drop("label")
    result = run(table, labels="none", checks=[{"metric": "selection_rate", "min": 0}])
    assert value(result, "selection_rate", "dog") == pytest.approx(np.mean(table[COLUMNS].to_numpy().argmax(1) == 1))


def test_judge_pools_runs_and_discover_reads_the_scores(project):
    project.configure(stored_scores="exact", **BASE)
    table = animals()
    for name, part in (("first", table.head(100)), ("second", table.tail(200))):
        part.write_csv(f"{name}.csv")
        project.command("run", f"{name}.csv", "--output", name).expect(0)
    project.command("judge", "first", "second", "--output", "pooled").expect(0)
    pooled = SimpleNamespace(**{name: pl.read_parquet(f"pooled/{name}.parquet") for name in ("metrics", "findings")})
    hold_to_scikit_learn(pooled, table)
    assert "p_cat" not in project.command("discover", "second.csv").expect(0).stdout
    animals(seed=5).with_columns(p_ant=0.0).write_csv("third.csv")
    project.command("run", "third.csv", "--output", "third").expect(0)
    project.command("judge", "first", "third", "--output", "other").expect(2, "scores for different classes")


@pytest.mark.parametrize(
    ("change", "config", "message"),
    [
        ({"label": pl.lit("cow")}, {}, 'the label "cow" has no score'),
        ({}, {"columns": {"scores": "q_*"}}, "matches no column"),
        ({}, {"class_order": [*NAMES, "cow"]}, '"cow" of `class_order` has no score'),
        ({}, {"checks": [{"metric": "roc_auc", "classes": ["cow"], "min": 0.5}]}, '"cow" has no score'),
        ({"p_CAT": 0.0}, {}, "stand for one class"),
        ({}, {"columns": {"scores": "p_cat"}}, "needs lists of numbers"),
        ({"p_cat": -1.0}, {}, "needs scores from 0 to 1"),
        (dict.fromkeys(COLUMNS, 1.0), {}, "add up to more"),
        ({}, {"task": "binary"}, "columns.score`"),
        ({}, {"checks": [TOP_2 | {"metric": "precision"}]}, "`top_k` is for"),
        ({}, {"columns": {}}, "needs a score for each class"),
    ],
)
def test_refusals(change, config, message):
    with pytest.raises(InputError, match=message):
        gate(animals(40).with_columns(**change), **BASE | config)


def test_spark_reads_vectors_and_bins_on_its_executors(monkeypatch):
    table, config = animals(), {"class_order": NAMES}
    with session("local[2]") as spark:
        from pyspark.ml.linalg import Vectors

        makers = Vectors.dense, lambda scores: Vectors.sparse(4, list(enumerate(scores)))
        rows = [(makers[row[4] % 2](row[:4]), *row[5:7]) for row in table.rows()]
        frame = spark.createDataFrame(spark.sparkContext.parallelize(rows, 2), ["probs", "label", "shop"])
        monkeypatch.setattr(by_class, "EXACT_PAIRS", 100)
        hold_to_scikit_learn(run(frame, {"scores": "probs"}, **config), table)
