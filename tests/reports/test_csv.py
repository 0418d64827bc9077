import csv

import polars as pl
import pytest

from tests.support import gate


def lines(folder):
    with (folder / "metrics.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_it_holds_the_values_of_the_parquet_table(each):
    values = [float(line["value"]) if line["value"] else None for line in lines(each.folder)]
    assert values == pytest.approx(pl.read_parquet(each.folder / "metrics.parquet")["value"].to_list(), abs=1e-6)


def test_a_spreadsheet_can_tell_its_encoding(written):
    run = written("everything")
    assert run.text("metrics.csv").startswith("\ufeff")
    assert "city=東京" in {line["segment"] for line in lines(run.folder)}


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t=", "\uff1d"])
def test_no_column_name_or_class_becomes_a_formula(tmp_path, start):
    name = f"{start}SUM(A1)"
    table = {"label": [name, "b"], "prediction": [name, "b"], name: ["x", "y"]}
    gate(table, task="multiclass", segments=[name]).write(tmp_path)
    cells = {line[column] for line in lines(tmp_path) for column in ("segmentation", "segment", "class")}
    suspects = [cell for cell in cells if "SUM" in cell]
    assert len(suspects) >= 3
    assert all(cell.startswith("'") for cell in suspects)


def test_a_negative_number_stays_a_number(tmp_path):
    gate({"label": [0, 1], "prediction": [1, 0]}).write(tmp_path)
    assert [float(line["value"]) for line in lines(tmp_path) if line["metric"] == "mcc"] == [-1]


def test_control_characters_are_spelled_out(tmp_path):
    name = "a\x1b[2J\nb\x00\x9b\u202ec"
    table = {"label": [name, "b"], "prediction": [name, "b"], name: [name, "y"]}
    gate(table, task="multiclass", segments=[name]).write(tmp_path)
    cells = {cell for line in lines(tmp_path) for cell in line.values()}
    assert all(cell.isprintable() for cell in cells)
    assert r"a\x1b[2J\nb\x00\x9b\u202ec" in cells
