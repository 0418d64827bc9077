import pytest

from segmentgate.gate import assessment
from segmentgate.gate.decision import polars_judge
from segmentgate.gate.expectations import GxJudge


class _QuickJudge(GxJudge):
    def __call__(self, table, tests):
        return polars_judge(table, tests)


@pytest.fixture
def quick_judge(monkeypatch):
    """Compare with Polars, for tests of what is compared. test_expectations.py holds the two judges equal."""
    monkeypatch.setattr(assessment, "GxJudge", _QuickJudge)
