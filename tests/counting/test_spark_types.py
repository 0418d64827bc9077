from types import SimpleNamespace

import pytest

from segmentgate.rows.spark import spark_columns


def test_a_struct_may_hold_a_timestamp():
    types = pytest.importorskip("pyspark.sql.types")
    schema = types.StructType().add("meta", types.StructType().add("at", types.TimestampType()))
    assert spark_columns(SimpleNamespace(schema=schema)) == ["meta", "meta.at"]
