"""Random tables, and their metrics without the gate."""

import json
from datetime import date

import numpy as np
import polars as pl
from hypothesis import strategies as st

from segmentgate.config.load import Settings
from segmentgate.counting.engines import count
from segmentgate.metrics.measurements import Measurements
from segmentgate.metrics.table import metric_table
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan


@st.composite
def tables(draw, classes):
    row = st.tuples(
        st.sampled_from(["a", "b", None]),
        st.sampled_from(classes),
        st.sampled_from(classes),
        st.integers(-3, 3),
        st.sampled_from([0.25, 1.0, 2.0, 7.5]),
    )
    schema = {"g": pl.String, "label": pl.Int64, "prediction": pl.Int64, "score": pl.Float64, "weight": pl.Float64}
    return pl.DataFrame(draw(st.lists(row, min_size=1, max_size=40)), schema, orient="row")


def as_chances(table):
    """With scores from 0 to 1, both ends included."""
    return table.with_columns((pl.col("score") + 3) / 6)


def measurements(table, **settings):
    config = Settings.from_mapping(settings).validated()
    return Measurements.of(count(count_spec(config, date.today()), table).counts, Plan.of(config))


@np.errstate(all="ignore")
def metrics_of(table, **settings):
    """Each metric's row, by its segment's values, its class and its name."""
    measured = measurements(table, **settings)
    segments = [tuple(json.loads(text).values()) for text in measured.segments["segment"]]
    rows = metric_table(measured).collect().with_columns(measured.classes.name(pl.col("class")))
    return {(segments[row["id"]], row["class"], row["metric"]): row for row in rows.to_dicts()}


def by_segment(table):
    return {(): table, **table.partition_by("g", as_dict=True)}
