import errno
import re
import tempfile
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from segmentgate import InputError
from segmentgate.gate.acceptance import worded
from segmentgate.rows.joins import joined, shares
from tests.counting.test_counter import counts_of
from tests.support import ROOT, gate, outcomes, value

ID = {"columns": {"id": "id"}}
MODEL = pl.DataFrame({"id": [11, 12, 13, 14], "prediction": [1, 1, 0, 0]})
TRUTH = pl.DataFrame({"id": [14, 13, 12, 11], "label": [0, 1, 0, 1]})
MARCH = {"column": "day", "days": 1}


def with_labels(labels, model=MODEL, as_of=None, config=None, **keys):
    return gate(model, as_of, labels={"input": pl.DataFrame(labels)} | keys, **ID | (config or {}))


def rows(result):
    return result._assessment.rows


def doubts(result):
    return {doubt.kind for doubt in result._assessment.doubts if not doubt.accepted}


ROW = st.tuples(
    st.sampled_from(["a", "b", None]),
    st.sampled_from([0, 1, None]),
    st.sampled_from([0.2, 0.7, None]),
    st.sampled_from([0.1, 0.9, None]),
    st.integers(1, 2),
)


@settings(max_examples=25)
@given(
    st.lists(ROW, min_size=1, max_size=12),
    st.lists(st.sampled_from([pl.Int32, pl.Float64, pl.String]), min_size=3, max_size=3),
    st.booleans(),
)
def test_a_joined_run_equals_a_run_on_the_joined_table(listed, types, spills):
    schema = {"g": pl.String, "label": pl.Int8, "score": pl.Float32, "old": pl.Float32, "copies": pl.Int8}
    table = pl.DataFrame([("a", 1, 0.7, 0.9, 1), *listed], schema, orient="row").with_row_index("id")
    table = table.with_columns(g=pl.when(pl.col("label").is_not_null()).then("g"))
    same = {"segments": ["g"], "score_threshold": 0.7}
    expected = counts_of(table, columns={"score": "score"}, baseline={"score": "old", "score_threshold": 0.7}, **same)
    copied = table.select(pl.all().repeat_by("copies").explode())
    parts = [
        copied.select("id", "score"),
        copied.drop_nulls("label").select("id", "label", "g").reverse(),
        copied.drop_nulls("old").select("id", score="old"),
    ]
    model, labels, champion = (part.cast({"id": dtype}) for part, dtype in zip(parts, types, strict=True))
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(joined, "PART_ROWS", 8)
        patch.setattr(shares, "MEMORY_BYTES", 0 if spills else 10**9)
        labels.write_csv(f"{folder}/labels.csv")
        labels.write_parquet(f"{folder}/labels.parquet")
        champion.write_parquet(f"{folder}/champion.parquet")
        found = counts_of(
            model,
            columns={"score": "score", "id": "id"},
            repeats="drop",
            labels=f"{folder}/labels.{'csv' if types[1] == pl.String else 'parquet'}",
            baseline={"input": f"{folder}/champion.parquet"},
            **same,
        )
    assert (found.filtered, found.of_ids["repeated"]) == (copied.height - table.height,) * 2
    for name, tables in expected.tables.items():
        for columns, frame in tables.items():
            assert_frame_equal(found.tables[name][columns], frame, check_row_order=False)


@pytest.mark.parametrize(
    ("model", "labels", "phrase", "shown"),
    [
        (MODEL, {"id": ["011", "012"], "label": 1}, "no id of the labels' table matches", '"01'),
        (MODEL, TRUTH.vstack(pl.DataFrame({"id": 99, "label": 1})), "1 of 5 ids .* no prediction", '"99"'),
        (MODEL, TRUTH.vstack(pl.DataFrame({"id": 11, "label": 0})), "disagree for 1 id", '"11"'),
        (MODEL.vstack(MODEL[:1]), TRUTH, "repeats in 1 row", '"11"'),
        (MODEL.with_columns(pl.col("id") + 2.0**53), TRUTH, "float, and 4 ids", '"9007'),
        (MODEL.with_columns(id=pl.Series(["11", " ", None, "14"])), TRUTH, "null or blank in 2 rows", ""),
        (MODEL, TRUTH.vstack(TRUTH.clear(1)), "labels' table is null or blank in 1 row", ""),
        (MODEL, TRUTH.clear(), "has no rows", ""),
        (MODEL, TRUTH[1:], "does not list the id, in 1 of 4 rows", ""),
    ],
)
def test_bad_ids_are_refused_with_an_example_that_is_not_stored(project, model, labels, phrase, shown):
    pl.DataFrame(labels).write_parquet("labels.parquet")
    project.configure(model, history="history")
    outcome = project.command("run", "--id", "id", "--labels", "labels.parquet").expect(2, shown)
    assert re.search(phrase, outcome.stderr)
    stored = [path.read_text() for path in project.folder.rglob("report.json")]
    assert len(stored) == 2
    assert not any(shown and shown.strip('"') in text.partition('"run"')[0] for text in stored)


def test_ids_of_several_columns_and_files_of_several_types(project):
    model = pl.DataFrame({"shop": ["a", "a", "ab", "b"], "order": ["1", "b1", "1", "1"], "prediction": [1, 1, 0, 0]})
    pl.DataFrame({"s": ["a", "ab"], "o": [1, 1], "label": [True, True]}).write_parquet("1.parquet")
    Path("2.csv").write_text("s;o;label\nb;1;0\na;b1;0\na;1;1\n")
    labels = {"input": ["1.parquet", "2.csv"], "id": ["s", "o"]}
    result = gate(model, columns={"id": ["shop", "order"]}, labels=labels)
    assert (value(result, "recall"), value(result, "precision"), rows(result).counted) == (0.5, 0.5, 4)


def test_copies_must_agree_only_in_the_columns_used():
    table = pl.DataFrame({"id": [1, 1, 2], "label": ["true", "1", "1"], "prediction": [1, 1, 0], "g": list("abb")})
    assert value(gate(table, repeats="drop", **ID), "recall") == 0.5
    with pytest.raises(InputError, match="disagree"):
        gate(table, repeats="drop", segments=["g"], **ID)
    assert rows(gate(table, filter={"g": "b"}, **ID)).repeated == 0


@pytest.mark.parametrize("as_text", [False, True])
def test_the_latest_label_known_on_the_day_stands(as_text):
    times = [datetime(2026, 3, 1), datetime(2026, 3, 2, 9), datetime(2026, 3, 2, 23), datetime(2026, 3, 3)]
    labels = pl.DataFrame({"id": [11, 11, 11, 99], "label": [1, 0, 1, 1], "at": times})
    labels = labels.cast({"at": pl.String}) if as_text else labels
    keys = {"latest_by": "at", "absent": 0}
    assert value(with_labels(labels, as_of="2026-03-02", **keys), "precision") == 0.5
    assert value(with_labels(labels[:2], as_of="2026-03-02", **keys), "precision") == 0
    with pytest.raises(InputError, match="at the same time"):
        with_labels(labels[1:3].with_columns(pl.col("at").first()), as_of="2026-03-02", **keys)


def test_a_filter_on_the_labels_columns_keeps_the_rows_without_a_label():
    labels = TRUTH[1:].with_columns(site=pl.Series(["x", "y", "x"]))
    found = rows(with_labels(labels, config={"filter": {"site": "x"}, "max_unlabeled": 1}))
    assert (found.counted, found.unlabeled, found.filtered) == (2, 1, 1)
    with pytest.raises(InputError, match="label would decide the segment"):
        with_labels(labels, config={"segments": ["site"]}, absent=0)


class TestWindow:
    model = MODEL.with_columns(day=pl.Series([date(2026, 3, day) for day in (2, 2, 2, 1)]))

    def run(self, labels, **keys):
        return with_labels(labels, self.model, "2026-03-02", {"window": MARCH}, **keys)

    def dated(self, *extra):
        """Every label came on a later day."""
        more = pl.DataFrame([(99 + at, 1, day) for at, day in enumerate(extra)], ["id", "label", "day"], orient="row")
        return pl.concat([TRUTH.with_columns(day=date(2026, 3, 20)), more], how="vertical_relaxed")

    def test_only_ids_inside_it_need_a_prediction(self):
        assert rows(self.run(self.dated(date(2026, 2, 1)))).unmatched_labels == 0
        with pytest.raises(InputError, match="1 of 5 ids"):
            self.run(self.dated(date(2026, 3, 2)))

    def test_older_ids_do_not_hide_those_left_out_tonight(self):
        labels = self.dated(date(2026, 3, 2), *[date(2026, 2, 1)] * 20)
        assert doubts(self.run(labels, max_unmatched=0.1)) == {"unmatched_ids"}
        assert doubts(self.run(labels, max_unmatched=0.25)) == set()

    def test_labels_without_dates_leave_a_doubt_only_for_ids_that_no_row_has(self):
        assert doubts(self.run(TRUTH)) == set()
        assert doubts(self.run(self.dated(date(2026, 2, 1)).drop("day"))) == {"unmatched_ids"}
        with pytest.raises(InputError, match="max_unmatched` cannot be held"):
            self.run(TRUTH, max_unmatched=0)

    def test_a_prediction_in_a_skipped_partition_is_still_one(self, project):
        self.model.write_parquet("days", partition_by="day")
        labels = {"input": TRUTH.with_columns(day=date(2026, 3, 2))}
        found = rows(gate("days", "2026-03-02", window=MARCH, labels=labels, **ID))
        assert (found.read, found.filtered, found.unmatched_labels) == (4, 1, 0)


def test_a_champion_must_answer_each_row_once():
    table = MODEL.join(TRUTH, "id")
    with pytest.raises(InputError, match=r"baseline is blank, or its table does not list the id, in 1 row"):
        gate(table, baseline={"input": MODEL[1:]}, **ID)
    with pytest.raises(InputError, match="baseline's table repeats in 1 id"):
        gate(table, baseline={"input": MODEL.vstack(MODEL[:1])}, **ID)
    assert "own_baseline" not in [
        each.code for each in gate(table, baseline={"input": MODEL}, **ID)._assessment.notices
    ]


def test_judge_adds_up_the_days_and_refuses_other_meanings(project):
    TRUTH.filter(label=1).write_parquet("frauds.parquet")
    for day, absent in (("a", 0), ("b", 0), ("c", None)):
        model = MODEL.vstack(MODEL[:1]).with_columns(day=pl.lit(day))
        model.write_parquet(f"{day}.parquet")
        labels = {"input": "frauds.parquet", "present": 1, "absent": absent}
        project.configure(input=f"{day}.parquet", labels=labels, repeats="drop", max_unlabeled=1, strict=False, **ID)
        project.command("run", "-o", day).expect(0)
    Path("config.yaml").unlink()
    project.command("judge", "a", "b", "--min", "recall=0.5").expect(3)
    report = project.json()
    assert [report["rows"][kind] for kind in ("read", "repeated", "counted")] == [10, 2, 8]
    assert "unsettled_labels" in [notice["code"] for notice in report["notices"]]
    assert [Path(file["path"]).name for file in report["run"]["labels_inputs"]] == ["frauds.parquet"]
    project.command("judge", "a", "c", "--min", "recall=0.5").expect(2, "labels.absent")


def test_tune_moves_only_the_models_threshold_and_discover_sees_the_labels_columns(project):
    table = outcomes(tp=300, fn=100, tn=400).with_row_index("id").with_columns(s=pl.col("prediction") * 0.8)
    table.select("id", "label", site=pl.col("id").is_between(280, 400).cast(pl.String)).write_parquet("labels.parquet")
    table.select("id", s=pl.col("s") * (pl.col("id") > 0)).write_parquet("champion.parquet")
    checks = [{"metric": "recall", "against": "baseline", "min_difference": 0}, {"metric": "fpr", "max": 0.1}]
    columns = {"id": "id", "score": "s"}
    project.configure(
        table.select("id", "s"), columns=columns, score_threshold=0.5, labels="labels.parquet", checks=checks
    )
    project.command("tune", "--baseline-input", "champion.parquet").expect(0)
    assert project.json("reports/tune.json")["recommended"] == 0.8
    project.configure(table.select("id", "s"), columns=columns, score_threshold=0.5, labels="labels.parquet")
    assert "site=true" in project.command("discover").expect(0).stdout


def test_a_full_disk_is_a_fault_and_leaves_nothing(project, monkeypatch):
    def full(**options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shares, "MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    project.configure(MODEL.join(TRUTH, "id"), **ID).command("run").expect(4, "disk space")


def test_the_temporary_file_has_no_name(tmp_path, monkeypatch):
    monkeypatch.setattr(shares, "MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    store = shares.Store()
    store.put(0, shares.Share("labels", TRUTH, "here", None))
    assert not list(tmp_path.iterdir())
    assert next(store.shares(0)).rows.equals(TRUTH)
    store.close()


@pytest.mark.parametrize("job", ["late-labels.yaml", "challenger.yaml"])
def test_the_manuals_jobs(project, job):
    rng = np.random.default_rng(0)
    table = outcomes(tp=800, fn=200, fp=50, tn=950, day=date(2026, 3, 1)).with_row_index("transaction_id")
    table = table.with_columns(
        pl.col("day") - pl.duration(days=pl.int_range(2000) % 7), country=rng.choice(["BR", "DE"], 2000)
    )
    table.drop("label").write_parquet("predictions.parquet")
    table.filter(label=1).select(txn="transaction_id").write_csv("chargebacks.csv")
    table.write_parquet("challenger.parquet")
    champion = table.with_columns(pl.col("prediction") * (pl.col("transaction_id") >= 20))
    champion.reverse().select("transaction_id", "prediction").write_parquet("champion.parquet")
    project.write("config.yaml", re.search(rf"# {job}\n(.*?)```", (ROOT / "docs/joins.md").read_text(), re.DOTALL)[1])
    project.command("run", "--as-of", "2026-03-31").expect(0)
    assert project.json()["segments"][0]["counts"] == {"tn": 950, "fp": 50, "fn": 200, "tp": 800}


def test_rows_agree_where_they_are_recoded_to_one_class():
    labels = {"id": [11, 11, 12, 13, 14], "label": ["fraud", "1", "0", "1", "0"]}
    assert value(with_labels(labels, config={"recode": {"label": {"fraud": 1}}}), "recall") == 0.5
    with pytest.raises(InputError, match="disagree for 1 id"):
        with_labels(labels, config={"recode": {"label": {"fraud": 0}}})


def test_rows_agree_where_their_sets_are_recoded_to_one():
    labels = {"id": [11, 11], "label": [["cat", "dog"], ["dog", "kitten"]]}
    config = {"task": "multilabel", "recode": {"label": {"kitten": "cat"}}}
    assert value(with_labels(labels, {"id": [11], "prediction": [["dog", "cat"]]}, config=config), "accuracy") == 1


def test_a_baseline_table_without_a_score_has_no_meaning_for_one():
    with pytest.raises(InputError, match=r"baseline\.score_means: the baseline has no score"):
        with_labels(TRUTH, config={"baseline": {"input": MODEL, "score_means": "negative"}})


@pytest.mark.usefixtures("quick_judge")
def test_judge_does_not_add_up_two_columns_of_the_labels(project):
    project.write("labels.parquet", TRUTH.with_columns(other=1 - pl.col("label")))
    for column, model in (("label", MODEL), ("other", MODEL.reverse())):
        path = project.write(f"{column}.parquet", model)
        project.configure(input=path.name, labels={"input": "labels.parquet", "column": column}, strict=False, **ID)
        project.command("run", "-o", column).expect(0)
    project.command("judge", "other").expect(0)
    project.command("judge", "label").expect(2, "labels.column")
    project.configure().command("judge", "label", "other").expect(2, "labels.column")


GOOD = outcomes(tp=90, fn=10, fp=10, tn=90).with_row_index("id").cast({"id": pl.Int64})
ANSWERS = GOOD.drop("label")


def assert_its_line_settles(kind, table, as_of=None, **config):
    """The doubt is the only one, it blocks, and the item that it offers lets the run pass."""
    result = gate(table, as_of, **ID | config)
    (doubt,) = result._assessment.doubts
    assert (doubt.kind, result.verdict) == (kind, "inconclusive")
    item = yaml.safe_load(re.search(r"add `([^`]+)` to `accept`", worded(doubt))[1])
    assert gate(table, as_of, accept=[item], **ID | config).verdict == "passed"
    return doubt


class TestLabelsDiffer:
    def against(self, label, **config):
        return doubts(gate(GOOD, baseline={"input": GOOD.with_columns(label=label).reverse()}, **ID | config))

    def test_labels_overwritten_by_the_predictions(self):
        doubt = assert_its_line_settles(
            "labels_differ", GOOD.with_columns(label="prediction"), baseline={"input": GOOD}
        )
        assert "In 20 rows" in doubt.facts

    @pytest.mark.parametrize(
        "label",
        [
            pl.col("label").cast(pl.Boolean),
            pl.col("label").cast(pl.Float32),
            pl.format(" {}.0", "label").cast(pl.Categorical),
            pl.when(pl.col("id") % 2 == 0).then("label"),
            pl.when(pl.col("id") % 2 == 0).then(pl.col("label").cast(pl.String)).otherwise(pl.lit("NaN")),
            pl.lit(None),
            pl.struct(note="id"),
        ],
    )
    def test_another_spelling_or_a_blank_is_no_difference(self, label):
        assert self.against(label) == set()

    def test_classes_are_compared_after_recode(self):
        words = pl.col("label").replace_strict({1: "Fraud", 0: "fine"})
        assert self.against(words) == {"labels_differ"}
        assert self.against(words, recode={"label": {"fraud": 1, "fine": 0}}) == set()

    def test_only_kept_rows_are_compared(self):
        label = pl.when(pl.col("id") == 0).then(0).otherwise("label")
        assert self.against(label) == {"labels_differ"}
        assert self.against(label, filter={"id": list(range(1, 200))}) == set()

    def test_an_answer_called_label_is_no_label(self):
        champion = GOOD.select("id", label="prediction")
        assert doubts(gate(GOOD, baseline={"input": champion, "column": "label"}, **ID)) == set()

    @pytest.mark.parametrize(("label", "found"), [("label", set()), ("prediction", {"labels_differ"})])
    def test_labels_from_a_third_table(self, label, found):
        config = {"baseline": {"input": GOOD.with_columns(label=label)}, "accept": ["unsettled_labels"]}
        assert doubts(with_labels(GOOD.select("id", "label"), ANSWERS, config=config)) == found
        assert (
            doubts(with_labels(GOOD.filter(label=1).select("id"), ANSWERS, None, config, present=1, absent=0)) == found
        )

    @pytest.mark.parametrize(("theirs", "differ"), [(["b|A", ""], False), (["a", ""], True), (["a|b", "a"], True)])
    def test_sets_have_no_order(self, theirs, differ):
        table = pl.DataFrame({"id": [1, 2], "label": [["a", "b"], []], "prediction": [["a"], ["b"]]})
        baseline = {"input": table.with_columns(label=pl.Series(theirs))}
        result = gate(table, task="multilabel", label_separator="|", baseline=baseline, **ID)
        assert ("labels_differ" in doubts(result)) == differ

    @pytest.mark.parametrize(("theirs", "differ"), [([False, True], False), ([True, True], True)])
    def test_a_column_for_each_class(self, theirs, differ):
        table = pl.DataFrame({"id": [1, 2], "y_a": [1, 0], "y_b": [0, 1], "p_a": [1, 1], "p_b": [0, 1]})
        columns = {"id": "id", "label": "y_*", "prediction": "p_*"}
        result = gate(
            table, task="multilabel", columns=columns, baseline={"input": table.with_columns(y_b=pl.Series(theirs))}
        )
        assert ("labels_differ" in doubts(result)) == differ

    def test_a_stream_is_not_used_up_by_the_look_for_labels(self):
        stream = pa.RecordBatchReader.from_stream(ANSWERS.to_arrow())
        assert rows(gate(GOOD, baseline={"input": stream}, **ID)).counted == 200


class TestPurgedPredictions:
    """Ids rise by 200 a day. The labels go back to day 1 and have no dates, and the window keeps day 4."""

    days = pl.concat(GOOD.with_columns(pl.col("id") + 200 * day, day=date(2026, 3, day)) for day in (1, 2, 3, 4))

    def run(self, kept, ids=None):
        table = self.days if ids is None else self.days.with_columns(kept=kept, id=ids)
        model = table.filter(kept if ids is None else "kept").select("id", "prediction", "day")
        return with_labels(table.select("id", "label"), model, "2026-03-04", {"window": MARCH})

    def test_ids_older_than_every_prediction_are_no_doubt(self):
        result = self.run(pl.col("id") >= 600)
        assert (result.verdict, rows(result).unmatched_labels) == ("passed", 400)

    @pytest.mark.parametrize("left_out", [800, 899, 999])
    def test_a_row_left_out_beside_them_is(self, left_out):
        assert doubts(self.run((pl.col("id") >= 600) & (pl.col("id") != left_out))) == {"unmatched_ids"}

    def test_so_are_the_first_rows_where_no_earlier_day_is_left(self):
        assert doubts(self.run(pl.col("id") >= 810)) == {"unmatched_ids"}

    @pytest.mark.parametrize("ids", [pl.format("t{}", "id"), pl.col("id").shuffle(0)])
    def test_so_are_ids_that_tell_no_age(self, ids):
        assert doubts(self.run(pl.col("id") >= 600, ids)) == {"unmatched_ids"}

    @pytest.mark.parametrize("name", ["labels", "baseline"])
    def test_the_line_accepts_one_table_alone(self, name):
        config = {name: {"input": self.days.drop("day")}, "window": MARCH}
        doubt = assert_its_line_settles("unmatched_ids", self.days[600:], "2026-03-04", **config)
        assert doubt.subject == {"value": name}


def test_labels_are_unsettled_only_where_an_id_counts_as_absent():
    frauds = {"input": GOOD.filter(label=1).select("id"), "present": 1, "absent": 0}
    assert_its_line_settles("unsettled_labels", ANSWERS, labels=frauds)
    assert doubts(with_labels(GOOD.select("id", "label"), ANSWERS, absent=0)) == set()


def test_a_whole_number_is_one_id_however_it_is_written():
    labels = {"id": ["11", "12.0", "1.3e+01", "14.00"], "label": [1, 0, 1, 0]}
    assert rows(with_labels(labels)).counted == 4


@pytest.mark.parametrize(
    ("later", "fault"),
    [
        (["x", " 7.0"], "repeats in 1 row"),
        ([7.0, 9.5], "repeats in 1 row"),
        (["x", " "], "null or blank in 1 row"),
        ([9.0, 2.0**53], "float, and 1 id"),
        (["x", "007"], None),
        (["x", "y"], None),
    ],
)
def test_ids_alone_are_compared_across_files_of_other_types(project, later, fault):
    for name, ids in {"a": [7, 8], "b": later}.items():
        project.write(f"parts/{name}.parquet", {"id": ids, "label": [0, 1], "prediction": [0, 1]})
    if fault:
        with pytest.raises(InputError, match=fault):
            counts_of(None, input="parts", **ID)
    else:
        counts = counts_of(None, input="parts", **ID)
        assert (counts.rows, counts.filtered, counts.of_ids["repeated"]) == (4, 0, 0)


def test_unique_ids_alone_hold_no_rows(monkeypatch):
    monkeypatch.setattr(joined, "Store", None)
    table = pl.DataFrame({"id": [1, 1, 2, None], "g": list("abab"), "label": 1, "prediction": 1})
    counts = counts_of(table, filter={"g": "a"}, **ID)
    assert (counts.rows, counts.filtered) == (4, 2)
