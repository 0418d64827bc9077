"""Count without judging, which keeps the tests of reading quick."""

from datetime import date

import polars as pl
import pytest

from segmentgate.config.load import Settings
from segmentgate.counting.engines import count
from segmentgate.errors import InputError
from segmentgate.plan.classes import class_key
from segmentgate.plan.columns import key
from segmentgate.plan.counting import count_spec

AS_OF = date(2026, 3, 10)


class Tally:
    """The counts of a path, a list of paths, or a table in memory."""

    def __init__(self, data, **config):
        if isinstance(data, str | list):
            config, data = config | {"input": data}, None
        data = pl.DataFrame(data, strict=False) if isinstance(data, dict) else data
        self.counted = count(count_spec(Settings.from_mapping(config).validated(), AS_OF), data)
        self.counts = self.counted.counts
        self.filtered = self.counts.filtered
        self.kept = self.counts.rows - self.filtered

    def by(self, column):
        """The rows in each segment."""
        return dict(self.counts.cells[(column,)].group_by(key(column)).agg(pl.col("rows").sum()).rows())

    def matrix(self, amount="rows"):
        """The valid rows by label and prediction. Below a threshold, the prediction is blank."""
        valid = self.counts.cells[()].filter(pl.col("fault").is_null())
        cells = valid.group_by(class_key(pl.col("label", "prediction"))).agg(pl.col(amount).sum())
        return {(label, prediction): total for label, prediction, total in cells.rows()}

    def faults(self):
        return dict(self.counts.cells[()].drop_nulls("fault").group_by("fault").agg(pl.col("rows").sum()).rows())


def segments(data, column="g", **config):
    return Tally(data, segments=[column], **config).by(column)


def refusal(data, **config):
    """The one-line message with which the input is refused."""
    with pytest.raises(InputError) as refused:
        Tally(data, **config)
    assert "\n" not in str(refused.value)
    return str(refused.value)


def spoil_rows(path):
    """Overwrite the pages, and leave the footer whole."""
    content = path.read_bytes()
    end = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    path.write_bytes(content[:4] + b"\xff" * (end - 4) + content[end:])
