"""Small random tables and policies, dense in the corners: nulls, ties, lone segments and absent classes."""

import random
from datetime import date

import polars as pl

from tests.gate.reference import SHARES

AS_OF = date(2027, 3, 31)
_REASONS = ["missing", "invalid_rows", "undefined", "low_support"]
_SEGMENTATIONS = [["g"], ["h"], ["g", "h"]]
_BOUNDS = {"": [0, 0.25, 0.5, 0.6, 1], "_ratio": [0, 0.5, 0.8, 1, 2], "_difference": [-1, -0.5, -0.1, 0, 0.25, 1]}
_SCHEMA = dict.fromkeys(("g", "h", "label", "prediction", "old"), pl.String) | {"weight": pl.Int64}


def random_case(seed):
    """Rows, the same as a table, and a config."""
    chance = random.Random(seed)
    task = chance.choice(["binary", "multiclass"])
    rows = _rows(chance, "01" if task == "binary" else "xyz")
    segments = _some(chance, _SEGMENTATIONS, least=1)
    config = {
        "task": task,
        "columns": {"weight": "weight"},
        "baseline": {"column": "old"},
        "segments": segments,
        "require": chance.choice([{}, {}, {"g": ["a"]}, {"g": ["b", "q"]}, {"h": ["u", None], "g": ["c"]}]),
        "max_invalid": chance.choice([0.2, 0.3, 0.4, 1]),
        "max_unlabeled": chance.choice([0.3, 1, 1, 1]),
        "evidence": _evidence(chance),
        "checks": [_check(chance, f"check {number}", task, rows) for number in range(chance.randint(1, 4))],
    }
    return rows, pl.DataFrame(rows, _SCHEMA), config


def _some(chance, items, least=0):
    return [item for item in items if chance.random() < 0.6] or items[:least]


def _rows(chance, classes):
    rows, second_values = [], _some(chance, ["u", "v", None], least=1)
    for group in _some(chance, ["a", "b", "c", None], least=1):
        own = _some(chance, list(classes), least=1)
        skill, dirt = chance.choice([0, 0.7, 1]), chance.choice([0, 0, 0.1, 0.4])
        weights, unlabeled = (
            chance.choice([[1], [1], [0, 1, 3], [0, 1], [1, 2], [1, 5], [0]]),
            chance.choice([0, 0, 0, 0.3, 1]),
        )
        for _ in range(chance.choice([1, 2, 4, 10, 20])):
            label = chance.choice(own)
            row = {
                "g": group,
                "h": chance.choice(second_values),
                "label": None if chance.random() < unlabeled else label,
                "prediction": label if chance.random() < skill else chance.choice(classes),
                "old": chance.choice([label, *classes]),
                "weight": chance.choice(weights),
            }
            faults = [{"prediction": None}, {"old": None}, {"weight": None}, {"weight": -1}]
            rows.append(row | chance.choice(faults) if chance.random() < dirt else row)
    return rows


def _evidence(chance):
    return {"min_support": chance.choice([0, 1, 1, 3, 6]), "allow": chance.choice([_REASONS, _some(chance, _REASONS)])}


def _segment(chance, columns):
    return {column: chance.choice(["a", "a", "b", None] if column == "g" else ["u", "v", None]) for column in columns}


def _check(chance, name, task, rows):
    metric = chance.choice([*SHARES, "accuracy"])
    check = {"name": name, "metric": metric, "severity": chance.choice(["error", "error", "warning"])}
    against = chance.choice([None, None, None, "overall", "baseline", "highest", "highest", "lowest", "named"])
    if against == "named":
        row = chance.choice([*rows, {"g": "b", "h": "v"}])
        check["against"] = {column: row[column] for column in chance.choice([["g"], *_SEGMENTATIONS])}
    else:
        check |= {"against": against} if against else {}
        only, segments = _segment(chance, chance.choice(_SEGMENTATIONS)), _some(chance, _SEGMENTATIONS, least=1)
        check |= chance.choice([{}, {}, {"only": only}, {"segments": segments}, {"segments": [[], *segments]}])
    suffix = chance.choice(["_ratio", "_difference"]) if against else ""
    values = _BOUNDS[suffix]
    lower, upper = chance.choice([sorted(chance.choices(values, k=2)), (values[0], values[-1])])
    bounds = {"min" + suffix: lower, "max" + suffix: upper}
    check |= {key: bounds[key] for key in _some(chance, list(bounds), least=1)}
    looser = [{"min" + suffix: values[0]}, {"max" + suffix: values[-1]}, dict.fromkeys(bounds, values[2])]
    days = [{}, {"until": AS_OF}, {"until": date(2027, 3, 30)}]
    check["overrides"] = [
        {"where": _segment(chance, chance.choice(_SEGMENTATIONS)), **chance.choice(looser), **chance.choice(days)}
        for _ in range(chance.choice([0, 0, 1, 3]))
    ]
    if chance.random() < 0.3:
        check["evidence"] = dict(_some(chance, list(_evidence(chance).items())))
    if task == "multiclass" and metric != "accuracy" and chance.random() < 0.3:
        check["classes"] = _some(chance, ["x", "y", "w"], least=1)
    return check
