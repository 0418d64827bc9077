"""Data checks, judged by Great Expectations itself on the rows that are kept."""

import json
from datetime import date, datetime, timedelta
from xml.etree import ElementTree

import jsonschema
import polars as pl
import pyarrow as pa
import pytest

import segmentgate
from segmentgate import GateError, InputError
from segmentgate.gate.data import gx_builtins as stock
from segmentgate.gate.expectations import alone_in_gx, batch_of
from segmentgate.reports.entries import report_schema
from segmentgate.rows import selected_rows as kept
from tests.docs.pages import blocks
from tests.support import ROOT, gate, joined, outcomes

NAN = float("nan")


def expect(kind, column=None, **arguments):
    prefix = (
        "expect_"
        if kind.startswith(("column_", "table_", "compound", "multi", "select"))
        else "expect_column_values_to_"
    )
    return {"type": prefix + kind, **({"column": column} if column else {}), **arguments}


RANGE = expect("be_between", "s", min_value=0, max_value=1)
TABLE = outcomes(tp=4).with_columns(
    s=pl.Series([0.1, 0.7, 0.7, None], dtype=pl.Float32),
    n=pl.Series([1, 2, 3, 4], dtype=pl.Int8),
    m=pl.Series([1, 2, 3, 5]),
    g=pl.Series(["DE", "DE", "NA", "FR"]),
    code=pl.Series(["007", "7", "7", "7"]),
    day=pl.Series([date(2027, 3, day) for day in (1, 2, 3, 4)]),
    flag=pl.Series([True, True, True, True]),
    big=pl.Series([2**60, 2**60 + 1, None, 5]),
    gone=pl.Series([NAN] * 4),
    wild=pl.Series([0.0, 0.0, 1e9, float("inf")]),
    code_or_word=pl.Series(["10", "9", "99", "oops"]),
    moment=pl.Series([datetime(2027, 3, day) for day in (1, 2, 3, 4)]),
    twenty=pl.Series(["20"] * 4),
    hundred=pl.Series(["100", "100", "100", "0x"]),
)
# Each is a check, and its status on TABLE.
CASES = [
    (expect("be_between", "s", min_value=0.1, max_value=0.7), "passed"),
    (expect("be_between", "s", max_value=0.7, strict_max=True), "failed"),
    (expect("be_between", "n", max_value=3, mostly=0.75), "passed"),
    (expect("be_between", "n", max_value=3, mostly=0.8), "failed"),
    (expect("be_between", "gone", min_value=0), "inconclusive"),
    (expect("be_between", "g", min_value=0), "failed"),
    (expect("be_between", "day", min_value=date(2027, 3, 1), max_value=datetime(2027, 3, 4, 12)), "passed"),
    (expect("column_max_to_be_between", "day", max_value="2027-03-03"), "failed"),
    (expect("not_be_null", "s"), "failed"),
    (expect("not_be_null", "g"), "passed"),
    (expect("not_be_null", "gone"), "failed"),
    (expect("be_null", "gone"), "passed"),
    (expect("be_in_set", "g", value_set=["DE", "FR"]), "failed"),
    (expect("be_in_set", "n", value_set=[1, 2, 3, 4]), "passed"),
    (expect("be_in_set", "s", value_set=[0.1, 0.7]), "passed"),
    (expect("be_in_set", "flag", value_set=[True]), "passed"),
    (expect("be_in_set", "code", value_set=["007"]), "failed"),
    (expect("not_be_in_set", "n", value_set=[4.0]), "failed"),
    (expect("not_be_in_set", "day", value_set=["2027-03-02"]), "failed"),
    (expect("not_be_in_set", "moment", value_set=["2027-03-02"]), "failed"),
    (expect("not_be_in_set", "wild", value_set=["N/A", 0]), "failed"),
    (expect("not_be_in_set", "wild", value_set=["N/A", 1]), "passed"),
    (expect("be_increasing", "code_or_word"), "failed"),
    (expect("column_pair_values_a_to_be_greater_than_b", column_A="twenty", column_B="hundred"), "failed"),
    (expect("column_value_z_scores_to_be_less_than", "wild", threshold=1, double_sided=True), "failed"),
    (expect("column_distinct_values_to_equal_set", "g", value_set=["DE", "FR", "NA"]), "passed"),
    (expect("column_distinct_values_to_be_in_set", "gone", value_set=[1]), "inconclusive"),
    (expect("column_most_common_value_to_be_in_set", "g", value_set=["FR"]), "failed"),
    (expect("be_unique", "big"), "passed"),
    (expect("be_unique", "g"), "failed"),
    (expect("be_increasing", "day", strictly=True), "passed"),
    (expect("match_regex", "code", regex="^0*7$"), "passed"),
    (expect("column_value_lengths_to_equal", "g", value=2), "passed"),
    (expect("be_of_type", "m", type_="int64"), "passed"),
    (expect("be_of_type", "g", type_="str"), "passed"),
    (expect("be_of_type", "g", type_="float64"), "failed"),
    (expect("column_mean_to_be_between", "n", min_value=2.5, max_value=2.5), "passed"),
    (
        expect(
            "column_quantile_values_to_be_between", "n", quantile_ranges={"quantiles": [1], "value_ranges": [[0, 3]]}
        ),
        "failed",
    ),
    (expect("column_unique_value_count_to_be_between", "g", min_value=3, max_value=3), "passed"),
    (expect("column_proportion_of_non_null_values_to_be_between", "s", min_value=0.8), "failed"),
    (expect("column_pair_values_a_to_be_greater_than_b", column_A="m", column_B="n", or_equal=True), "passed"),
    (expect("column_pair_values_to_be_equal", column_A="m", column_B="n"), "failed"),
    (
        expect(
            "column_pair_values_to_be_equal", column_A="m", column_B="gone", ignore_row_if="either_value_is_missing"
        ),
        "inconclusive",
    ),
    (
        expect(
            "column_pair_values_to_be_in_set", column_A="label", column_B="g", value_pairs_set=[[1, "DE"]], mostly=0.5
        ),
        "passed",
    ),
    (expect("compound_columns_to_be_unique", column_list=["g", "n"]), "passed"),
    (expect("table_row_count_to_equal", value=4), "passed"),
    (expect("table_row_count_to_be_between", min_value=5), "failed"),
    (expect("table_row_count_to_equal", value=0, row_condition='col("n") > 4'), "passed"),
    (expect("table_columns_to_match_ordered_list", column_list=TABLE.columns), "passed"),
    (expect("column_to_exist", "absent"), "failed"),
    (expect("be_between", "n", max_value=2, row_condition='col("g") == "DE"'), "passed"),
    (expect("be_between", "n", max_value=2, row_condition='col("g") != "DE"'), "failed"),
    (expect("not_be_null", "n", row_condition='col("g") == "XX"'), "inconclusive"),
]


def entries(project):
    return project.json()["data_checks"]


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_each_kind_means_the_same_in_any_format(project, form):
    project.write("table.csv", TABLE.write_csv())
    project.configure(TABLE, input=f"table.{form}", data_checks=[check for check, _ in CASES])
    project.command("run").expect(1)
    found = zip(entries(project), CASES, strict=True)
    assert [entry["message"] for entry, (_, status) in found if entry["status"] != status] == []
    jsonschema.validate(project.json(), report_schema())


def test_a_failure_is_in_every_report_and_no_value_is(project):
    checks = [
        RANGE,
        expect("column_max_to_be_between", "s", max_value=1),
        expect("column_mean_to_be_between", "s", max_value=1),
        expect("column_distinct_values_to_be_in_set", "who", value_set=["<b>x"]),
        expect("be_between", "who", min_value=0),
    ]
    project.configure(outcomes(tp=5, s=41.375, who="Ann Private"), data_checks=checks, history="past")
    project.command("run", "--run-id", "first").expect(1)
    told = project.command("run", "--fail-on", "new").expect(1).stdout
    assert entries(project)[0]["result"]["unexpected_count"] == 5
    assert project.json()["summary"].startswith("5 of 5 data checks failed. 1 of 1 finding passed")
    reports = project.folder / "reports"
    for text in (told, *((reports / name).read_text("utf-8") for name in ("summary.md", "report.html", "junit.xml"))):
        assert "5 of 5 rows unexpected" in text
        assert "it is too high" in text
    assert "<b>x" not in (reports / "report.html").read_text("utf-8")
    assert len(ElementTree.parse(reports / "junit.xml").findall("*[@name='data checks']/*/failure")) == 5
    for path in (*reports.rglob("*.*"), *project.folder.glob("past/*/*.*")):
        assert b"41.375" not in path.read_bytes()
        assert b"Private" not in path.read_bytes()
    assert not project.json("reports/gx/validation.json")["success"]
    assert not replayed(project)


def replayed(project):
    findings = pl.read_parquet(project.folder / "reports/findings.parquet").select("^gx_.*$").to_pandas()
    with alone_in_gx() as gx:
        return batch_of(gx, findings).validate(gx.ExpectationSuite(**project.json("reports/gx/suite.json"))).success


@pytest.mark.parametrize("checks", [[], [{"metric": "recall", "min": 0.5, "severity": "warning"}]])
@pytest.mark.parametrize("score", [0.5, 7.0])
def test_the_suite_of_a_report_only_run_follows_the_data_checks(project, checks, score):
    project.configure(outcomes(tp=5, s=score), checks=checks, data_checks=[RANGE]).command("run", "--report-only")
    assert replayed(project) == project.json("reports/gx/validation.json")["success"] == (score <= 1)


def test_data_docs_show_them(project):
    with alone_in_gx() as gx:
        gx.get_context(mode="file", project_root_dir=project.folder)
    checks = [RANGE | {"row_condition": 'col("s") > 1'}, expect("be_in_set", "<i>g", value_set=["<script>x"])]
    project.configure(outcomes(tp=5, s=41.375, **{"<i>g": "a"}), data_checks=checks, gx={"project": "gx"})
    assert "Error" not in project.command("run").expect(1).stderr
    pages = "".join(path.read_text("utf-8") for path in project.folder.glob("gx/uncommitted/data_docs/**/*.html"))
    assert "5 of 5 rows unexpected" in pages
    assert not any(text in pages for text in ("41.375", "<script>x", "<i>g"))


def test_the_verdict():
    table = outcomes(tp=5, s=7.0, gone=NAN)
    assert gate(table, data_checks=[RANGE | {"severity": "warning"}]).verdict == "passed"
    assert gate(table, data_checks=[RANGE | {"column": "gone"}]).verdict == "inconclusive"
    with pytest.raises(GateError, match="5 of 5 rows unexpected"):
        gate(table, data_checks=[RANGE]).raise_for_verdict()


def statuses(table, checks, **config):
    return [each.status for each in gate(table, data_checks=checks, **config)._assessment.data.results]


def test_durations_are_in_order_by_length():
    table = outcomes(tp=2).with_columns(wait=pl.Series([timedelta(days=2), timedelta(days=10)]))
    assert statuses(table, [expect("be_increasing", "wait"), expect("be_decreasing", "wait")]) == ["passed", "failed"]


def test_a_single_value_is_not_shown_to_be_no_outlier():
    check = expect("column_value_z_scores_to_be_less_than", "s", threshold=3, double_sided=True)
    assert statuses(outcomes(tp=1, s=5), [check]) == ["inconclusive"]


def rows(count):
    return expect("table_row_count_to_equal", value=count)


def test_only_kept_rows_are_judged():
    table = joined(outcomes(tp=3, s=0.5, split="test", day=date(2027, 3, 2)), outcomes(tp=2, s=9.0, split="train"))
    assert statuses(table, [RANGE, rows(3)], filter={"split": "test"}) == ["passed"] * 2
    window = {"column": "day", "days": 7, "skip_undated": True}
    assert statuses(table, [RANGE, rows(3)], window=window, as_of="2027-03-03") == ["passed"] * 2


def test_a_row_stands_for_as_many_as_its_count():
    table = outcomes(tp=3).with_columns(s=pl.Series([0.5, 9, 9]), n=pl.Series([9, 1, 0]))
    checks = [rows(10), RANGE | {"mostly": 0.9}, RANGE | {"mostly": 0.91}]
    assert statuses(table, checks, columns={"count": "n"}) == ["passed", "passed", "failed"]


def test_rows_are_judged_as_joined_and_without_copies():
    table = pl.DataFrame({"id": [1, 2, 2], "prediction": 1, "s": 0.5})
    labels = pl.DataFrame({"id": [2, 1], "label": 1, "source": ["audit", None]})
    checks = [
        rows(2),
        RANGE,
        expect("be_unique", "id"),
        expect("be_in_set", "label", value_set=[1]),
        expect("not_be_null", "source"),
    ]
    config = {"columns": {"id": "id"}, "repeats": "drop", "labels": labels}
    assert statuses(table, checks, **config) == ["passed"] * 4 + ["failed"]
    with pytest.raises(InputError, match="order of the rows"):
        statuses(table, [expect("be_increasing", "id")], **config)


def test_a_stream_and_nested_columns():
    table = outcomes(tp=2, s=0.5).with_columns(pl.struct("s").alias("meta"), pl.lit(1).alias("s.1"))
    checks = [
        RANGE | {"column": "meta.s"},
        expect("not_be_null", "meta"),
        expect("table_column_count_to_equal", value=5),
    ]
    stream = pa.RecordBatchReader.from_stream(table.to_arrow())
    assert statuses(stream, checks) == ["passed"] * 3


def test_a_row_count_alone_and_decimal_commas(project):
    project.write("table.csv", "label;prediction;s\n1;1;0,5\n1;1;1,5\n")
    project.configure(input="table.csv", data_checks=[rows(2)]).command("run").expect(0)
    project.configure(input="table.csv", data_checks=[RANGE]).command("run").expect(1)
    assert "1 of 2 rows unexpected" in entries(project)[0]["message"]


def test_a_suite_that_great_expectations_saved(project):
    with alone_in_gx() as gx:
        from great_expectations.expectations.row_conditions import Column

        context, kinds = gx.get_context(mode="file", project_root_dir=project.folder), gx.expectations
        chosen = (Column("g").is_in(["DE"]) & Column("s").is_not_null()) | (Column("m") < Column("n"))
        partition = {"values": ["DE", "NA", "FR"], "weights": [0.5, 0.25, 0.25]}
        expectations = [
            kinds.ExpectColumnValuesToBeBetween(column="n", max_value=2, row_condition=chosen, meta={"by": "us"}),
            kinds.ExpectColumnValuesToBeUnique(column="g", severity="info", result_format="COMPLETE"),
            kinds.ExpectColumnKLDivergenceToBeLessThan(column="g", partition_object=partition, threshold=0.01),
        ]
        context.suites.add(gx.ExpectationSuite("rows", expectations))
    # In a process of its own, where SciPy is imported only once the divergence needs it.
    project.configure(TABLE, data_checks="gx/expectations/rows.json").spawn("run").expect(0)
    found = [(entry["status"], entry["severity"]) for entry in entries(project)]
    assert found == [("passed", "error"), ("failed", "warning"), ("passed", "error")]
    resolved = project.json()["run"]["config"]
    assert segmentgate.Config.model_validate(resolved).resolved() == resolved


@pytest.mark.parametrize(
    ("check", "phrase"),
    [
        (expect("be_betwen", "s"), 'Did you mean "expect_column_values_to_be_between"'),
        (RANGE | {"most": 0.5}, 'Did you mean "mostly"'),
        (RANGE | {"mostly": 50}, "`mostly`"),
        (RANGE | {"column": "ss"}, 'column "ss" is not in'),
        (RANGE | {"min_value": NAN}, "min_value"),
        (RANGE | {"min_value": 2}, "above `max_value`"),
        (RANGE | {"min_value": {"$PARAMETER": "low"}}, "suite parameter"),
        (RANGE | {"result_format": "COMPLETE"}, "no effect"),
        (RANGE | {"row_condition": "s > 0", "condition_parser": "pandas"}, "never run"),
        (RANGE | {"row_condition": 'col("s") > 0 & col("n") > 1'}, "never run"),
        (RANGE | {"row_condition": {"type": "pass_through", "pass_through_filter": "s > 0"}}, "never run"),
        (RANGE | {"row_condition": 'col("nn") > 0'}, 'column "nn" is not in'),
        (expect("be_between", "s"), "no bound"),
        (RANGE | {"mostly": 0}, "nothing would be verified"),
        (expect("not_be_in_set", "g", value_set=["XX", None]), "skips missing values"),
        (expect("not_be_in_set", "day", value_set=["02/03/2027"]), "Write one like 2027-03-31"),
        (RANGE | {"row_condition": 'col("twenty") < "100,5"'}, "Write one like 0.8"),
        (
            expect(
                "column_quantile_values_to_be_between",
                "n",
                quantile_ranges={"quantiles": [0.5], "value_ranges": [[None, None]]},
            ),
            "no bound",
        ),
        (expect("be_unique"), "`column`"),
        (expect("be_in_set", "g", value_set=[]), "empty"),
        (expect("match_regex", "g", regex="("), "no regular expression"),
        (expect("match_json_schema", "g", json_schema={"$ref": "other.json"}), "never fetched"),
        ({"type": "unexpected_rows_expectation", "unexpected_rows_query": "select 1"}, "no SQL"),
        ({"column": "s"}, '"type" is missing'),
        ("absent.json", "no such file"),
        ("config.yaml", "no suite"),
        ("empty.json", "no `expectations`"),
        ("custom.json", "custom.json, expectation 1"),
    ],
)
def test_a_mistake_is_refused_before_rows_are_counted(project, monkeypatch, check, phrase):
    monkeypatch.delattr("segmentgate.stages.count")
    project.write("empty.json", '{"name": "none", "expectations": []}')
    project.write("custom.json", '{"expectations": [{"type": "expect_our_own", "kwargs": {}}]}')
    project.configure(TABLE, data_checks=[check]).command("run").expect(2, phrase)


def test_an_exception_is_neither_a_failure_nor_stored(project):
    check = expect("match_strftime_format", "who", strftime_format="%Q")
    project.configure(outcomes(tp=2, who="Ann Private"), data_checks=[check | {"severity": "warning"}])
    project.command("run").expect(2, "strftime_format")
    project.configure(data_checks=[expect("be_of_type", "who", type_="no_such_type")]).command("run")
    assert project.json()["verdict"] != "passed"
    assert "Private" not in json.dumps(project.json())


def test_past_the_limit_nothing_is_judged(monkeypatch):
    monkeypatch.setattr(kept, "MAX_ROWS", 4)
    table = joined(outcomes(tp=4, s=0.5, n=2), outcomes(tp=1, s=0.5, n=1))
    assert statuses(table, [RANGE], filter={"n": 2}) == ["passed"]
    monkeypatch.delattr(stock, "validator_of")
    for data, config in ((table, {}), (table.lazy(), {}), (table.head(3), {"columns": {"count": "n"}})):
        with pytest.raises(InputError, match="at most 4 rows, and never a sample"):
            gate(data, data_checks=[RANGE], **config)


def test_the_other_commands(project):
    table = joined(outcomes(tp=5, s=70.0, g="a"), outcomes(tn=5, s=20.0, g="b"))
    project.configure(table, columns={"score": "s"}, data_checks=[RANGE]).command("run", "-o", "first").expect(1)
    project.command("judge", "first").expect(2, "`data_checks`")
    project.command("run", "--engine", "spark").expect(2, "`data_checks`", "spark")
    assert "Data checks block at every threshold" in project.command("tune").expect(1).stdout
    assert project.json("reports/tune.json")["recommended"] is None
    assert "1 of 1 data check failed" in project.command("discover").expect(0).stdout
    project.configure(columns={"score": "s"}, data_checks=[RANGE | {"severity": "warning"}]).command("tune").expect(0)
    project.configure(data_checks=[RANGE | {"most": 1}]).command("validate").expect(2, "config.yaml, line", "most")


def test_the_example_in_the_docs(project):
    (example,) = (
        block for block in blocks(ROOT / "docs/great-expectations.md", "yaml") if block.startswith("data_checks")
    )
    project.configure(input=str(ROOT / "data/adult.parquet"), columns={"score": "score"}, score_threshold=0.5)
    project.write("config.yaml", (project.folder / "config.yaml").read_text() + example)
    project.command("run").expect(0)
    assert [entry["status"] for entry in entries(project)] == ["passed", "passed", "passed", "failed"]
