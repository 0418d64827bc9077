"""Great Expectations (GX) as the judge of the findings."""

import html
import logging
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import polars as pl

from segmentgate.gate.assertions import Assertion

SUITE_NAME = "segmentgate"
# Other formats cap the list of rows, or are far slower.
_RESULT_FORMAT = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
_ROWS = "unexpected_index_list"
# What a browser would take for a tag or an entity.
_MARKUP = re.compile(r"<(?=[A-Za-z/!?])|&(?=[#\w])")
_NAMED = 100
# Past so many findings, the expectations go to GX so many at a time.
_FEW_ROWS, _GROUP = 20_000, 8
_TURN = threading.Lock()


@cache
def load() -> Any:
    """Import GX, which takes seconds. PySpark, which GX imports, exits with status 0 if `__main__` has no file."""
    main = sys.modules["__main__"]
    has_file = hasattr(main, "__file__")
    try:
        if not has_file:
            main.__file__ = "<segmentgate>"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pyspark")
            shown_by = warnings.showwarning
            import great_expectations

            if warnings.showwarning is not shown_by:  # GX sends the whole process's warnings to a silent logger.
                logging.captureWarnings(False)
    finally:
        if not has_file:
            del main.__file__
    return great_expectations


@dataclass
class GxJudge:
    """Judges with stock expectations. Those of all its calls make one suite and one result, for export."""

    suite: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] = field(default_factory=dict)

    def __call__(self, table: pl.DataFrame, assertions: Sequence[Assertion]) -> list[list[int]]:
        numbered = list(enumerate(assertions, len(self.suite.get("expectations", ()))))
        size = _GROUP if table.height > _FEW_ROWS else len(numbered)
        groups = (numbered[start : start + size] for start in range(0, len(numbered), size))
        return [rows for group in groups for rows in self._judged(table, group)]

    def _judged(self, table: pl.DataFrame, numbered: Sequence[tuple[int, Assertion]]) -> list[list[int]]:
        """GX hashes the whole batch, and copies it for each expectation, so it gets only what it needs."""
        used = dict.fromkeys(name for _, each in numbered for name in (each.larger, each.smaller, each.selector))
        covered = pl.any_horizontal(pl.col(each.selector) == each.number for _, each in numbered)
        frame = _as_floats(table.select(*used).with_row_index().filter(covered))
        with alone_in_gx() as gx:
            batch = batch_of(gx, frame)
            suite = gx.ExpectationSuite(SUITE_NAME, [_expectation(gx, *each) for each in numbered])
            result = batch.validate(suite, result_format=_RESULT_FORMAT)
        # Results come back reordered.
        by_number = {item.expectation_config.meta["test"]: item for item in result.results}
        breaches = [_breaches(by_number.get(number), assertion, table) for number, assertion in numbered]
        self._keep(suite.to_json_dict(), _exported(result))
        return breaches

    def _keep(self, suite: dict[str, Any], validation: dict[str, Any]) -> None:
        self.suite = suite | {"expectations": [*self.suite.get("expectations", ()), *suite["expectations"]]}
        self.validation = self.validation or validation | {"results": []}
        self.add_results(validation["results"])

    def demand_findings(self) -> None:
        """Where a data check blocks and no finding can be marked for it, the exported suite fails on their lack."""
        with alone_in_gx() as gx:
            description = "There are findings, for a data check blocked the run that wrote this suite."
            demand = gx.expectations.ExpectTableRowCountToBeBetween(min_value=1, description=description)
            self.suite["expectations"] += gx.ExpectationSuite(SUITE_NAME, [demand]).to_json_dict()["expectations"]

    def add_results(self, results: Iterable[dict[str, Any]]) -> None:
        self.validation |= totalled([*self.validation.get("results", ()), *results])

    def name_segments(self, findings: pl.DataFrame) -> None:
        """Give each failure its worst findings by name. GX's own way takes seconds where many fail."""
        named = findings.select("name", "segment", "class", "check", "message")
        for item in self.validation.get("results", ()):
            if rows := item["result"][_ROWS]:
                worst = pl.Series(rows)[findings["rank"][rows].arg_sort().head(_NAMED)]
                item["result"]["details"] = {"findings": named[worst].to_dicts()}


def totalled(results: list[dict[str, Any]]) -> dict[str, Any]:
    """These results, with the totals that GX gives a suite's."""
    met = sum(bool(item["success"]) for item in results)
    statistics = {
        "evaluated_expectations": len(results),
        "successful_expectations": met,
        "unsuccessful_expectations": len(results) - met,
        "success_percent": 100 * met / len(results) if results else None,
    }
    return {"success": met == len(results), "results": results, "statistics": statistics}


@contextmanager
def alone_in_gx() -> Iterator[Any]:
    """GX keeps one current context for the whole process. Threads take turns, and a caller's own is put back."""
    with _TURN:
        gx = load()
        from great_expectations.data_context.data_context.context_factory import project_manager

        try:
            earlier = project_manager.get_current_project()
        except gx.exceptions.DataContextRequiredError:
            earlier = None
        try:
            yield gx
        finally:
            project_manager.set_project(earlier)


def _as_floats(table: pl.DataFrame) -> Any:
    """GX lists rows by their `index`."""
    import pandas

    columns = {column.name: column.cast(pl.Float64).to_numpy() for column in table.drop("index")}
    return pandas.DataFrame(columns, table["index"].cast(pl.Int64).to_numpy())


def batch_of(gx: Any, frame: Any) -> Any:
    from great_expectations.data_context.types import base

    # An explicit config, or GX would read ./gx, the home folder and its cloud's settings.
    project = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(project_config=project, mode="ephemeral")
    asset = context.data_sources.add_pandas(SUITE_NAME).add_dataframe_asset("findings")
    return asset.add_batch_definition_whole_dataframe("findings").get_batch({"dataframe": frame})


def validator_of(gx: Any, frame: Any) -> Any:
    """A data source would hash every row for a fingerprint, which costs far more time and memory than most checks."""
    context = batch_of(gx, frame.head(0)).datasource.data_context
    engine, batch = gx.execution_engine.PandasExecutionEngine(), gx.core.batch.Batch(frame)
    return gx.validator.validator.Validator(engine, data_context=context, batches=[batch])


def _expectation(gx: Any, number: int, assertion: Assertion) -> Any:
    from great_expectations.expectations.row_conditions import Column

    # This expectation fails NaN and takes a bound for each row. ExpectColumnValuesToBeBetween passes NaN.
    return gx.expectations.ExpectColumnPairValuesAToBeGreaterThanB(
        column_A=assertion.larger,
        column_B=assertion.smaller,
        or_equal=True,
        ignore_row_if="neither",
        row_condition=Column(assertion.selector) == assertion.number,
        severity="critical" if assertion.blocking else "warning",
        # Data Docs show a description as HTML, wherever the suite is stored.
        description=_MARKUP.sub(lambda found: html.escape(found[0]), assertion.description),
        meta={"test": number, **assertion.about},
    )


def _exported(result: Any) -> dict[str, Any]:
    """GX copies its lists of rows several times over, an item at a time. They are plain numbers, so they go around."""
    row_lists = [item.result.pop(_ROWS, []) for item in result.results]
    document: dict[str, Any] = result.to_json_dict()
    for item, rows in zip(document["results"], row_lists, strict=True):
        item["result"][_ROWS] = rows
    return document


def _breaches(item: Any, assertion: Assertion, table: pl.DataFrame) -> list[int]:
    """GX passes a condition that matches nothing, and reports its own exceptions as failures. Trust neither."""
    result = item.result if item else {}
    rows: list[int] = result.get(_ROWS) or []
    complete = result.get("element_count") == (table[assertion.selector] == assertion.number).sum()
    if not complete or result["unexpected_count"] != len(rows) or item.success == bool(rows):
        cause = (raised(item) or "its counts of rows do not add up") if item else "no result"
        raise RuntimeError(f'Great Expectations did not judge every row of "{assertion.description}": {cause}')
    return rows


def raised(item: Any) -> str | None:
    # An exception is filed either directly or under the metric that raised it.
    for record in (item.exception_info, *item.exception_info.values()):
        if hasattr(record, "get") and (record.get("exception_message") or record.get("raised_exception")):
            return str(record.get("exception_message") or "an exception without a message")
    return None
