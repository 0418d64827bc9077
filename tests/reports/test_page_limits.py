"""What the explorer keeps of a large result, read from the data that the page packs."""

import json
import re
import zlib
from base64 import b64decode
from datetime import timedelta
from io import BytesIO

import numpy as np
import polars as pl
import pytest

from segmentgate.reports.page import explorer
from segmentgate.reports.page.report import write_page
from tests.reports.test_page_content import words
from tests.support import gate

pytestmark = pytest.mark.usefixtures("quick_judge")
FLOORS = [{"metric": metric, "min": 0.7} for metric in ("recall", "precision", "f1")]


def shops(count, rows_each):
    random, rows = np.random.default_rng(0), count * rows_each
    label = random.integers(0, 2, rows)
    answer = np.where(random.random(rows) < 0.8, label, 1 - label)
    table = pl.DataFrame({"shop": np.arange(rows) % count, "label": label, "prediction": answer})
    return gate(table, segments=["shop"], checks=FLOORS)._assessment


def page_and_data(result, earlier=None):
    write_page(result, file := BytesIO(), earlier)
    page = file.getvalue().decode()
    packed = re.search('data-packed="(.*?)"', page)[1]
    return page, json.loads(zlib.decompress(b64decode(packed)))


def test_past_the_row_limit_the_worst_segments_keep_their_details_whole(monkeypatch):
    monkeypatch.setattr(explorer, "DETAIL_ROWS", 100)
    _, data = page_and_data(shops(50, 40))
    assert data["findings"]["until"] == 33
    assert data["findings"]["sizes"]["len"] == [3] * 33
    assert data["metrics"]["until"] == len(data["segments"]["name"]) == 51


def test_past_the_size_limit_segments_give_way_and_the_page_says_so(monkeypatch):
    monkeypatch.setattr(explorer, "MOST_BYTES", 20_000)
    result = shops(500, 40)
    page, data = page_and_data(result)
    kept = len(data["segments"]["name"])
    assert len(re.search('data-packed="(.*?)"', page)[1]) <= 20_000
    assert 1 < kept < 501
    assert data["segments"]["name"] == result.ranked_segments["name"].head(kept).to_list()
    assert f"the worst {kept} of 501 segments; the other {501 - kept} are left out here" in words(page)


def test_each_of_20_000_segments_keeps_its_details_and_a_month_of_its_trend_within_5_mb():
    result = shops(20_000, 50)
    days = [str(result.run.as_of - timedelta(back)) for back in range(30, 0, -1)]
    runs = pl.DataFrame({"run_id": days, "day": days, "change": None, "verdict": "passed", "metric": "recall"})
    earlier = runs.join(result.segments.select("segment"), how="cross", maintain_order="left")
    cases = np.random.default_rng(1).integers(15, 35, earlier.height)
    page, data = page_and_data(
        result, earlier.with_columns(value=np.random.default_rng(2).binomial(cases, 0.8) / cases)
    )
    assert len(page.encode()) < 5_000_000
    for kind in ("metrics", "findings", "cells", "trends"):
        assert len(data[kind]["sizes"]["at"]) == 20_001, kind
    assert len(data["trends"]["columns"]["values"][-1]) == 31
