PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
FLOORS ?= .venv/floors
# The tests that lean hardest on the libraries, and the tools that they need.
FLOOR_TESTS := tests/config tests/sources/test_parquet.py tests/sources/test_memory.py tests/sources/test_delta.py \
	tests/gate/test_expectations.py tests/metrics/test_intervals.py tests/storage/test_folder.py \
	tests/reports/test_schema.py tests/reports/test_page_content.py tests/cli/test_mistakes.py tests/test_api.py
FLOOR_TOOLS := duckdb hypothesis jsonschema markdown-it-py pytest pytest-xdist scikit-learn statsmodels

# Rules that are tested on small tables, in this process.
QUICK_TESTS := tests/config tests/cli/test_mistakes.py tests/test_mixes.py tests/test_result.py \
	$(addprefix tests/counting/test_,values.py parsing.py rows.py groups.py dense.py) \
	$(addprefix tests/sources/test_,delimited.py parquet.py unread.py paths.py) \
	$(addprefix tests/metrics/test_,against_scikit_learn.py fairness.py multilabel.py) \
	$(addprefix tests/gate/test_,checks.py comparisons.py missing_rows.py rows.py sentences.py volumes.py) \
	$(addprefix tests/storage/test_,format_1.py format_2.py overlap.py) \
	$(addprefix tests/reports/test_,schema.py markdown.py junit.py terminal.py)

.PHONY: run quick test floors lint bench docs spark

run: .venv/.run
	$(BIN)/segmentgate run

quick: .venv/.dev
	$(BIN)/pytest --numprocesses auto --dist loadgroup $(QUICK_TESTS) $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --dist loadgroup $(ARGS)

# The oldest libraries that pyproject.toml allows, in a far time zone and a bare locale.
floors: $(FLOORS)/.installed
	TZ=Pacific/Kiritimati LC_ALL=C $(FLOORS)/bin/pytest $(FLOOR_TESTS) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

# Rewrites the parts of the docs that come from the code.
docs: .venv/.dev
	$(BIN)/python -m tests.docs.generate

spark: .venv/.dev
	$(INSTALL) ".[spark,spark-connect]"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.run

$(FLOORS)/.installed: pyproject.toml constraints-floors.txt
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/pip install --quiet --constraint constraints-floors.txt --editable ".[delta,s3]" $(FLOOR_TOOLS)
	touch $@
