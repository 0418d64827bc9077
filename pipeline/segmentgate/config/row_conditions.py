"""The row condition of a data check, as data. Great Expectations would run one as code, so it never gets one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Condition = Mapping[str, Any]

_ORDERINGS = ("==", "!=", "<", "<=", ">", ">=")
_WRITTEN = re.compile(
    r"""col\("(?P<column>[^"]+)"\)\s*(?:\.(?i:notnull)\(\)|(?P<operator>[=!<>]=|[<>])\s*"""
    r"""(?P<value>"[^"]*"|'[^']*'|[-+]?[\d.]+(?:[eE][-+]?\d+)?))"""
)
_FORMS = """Write one comparison, such as 'col("country") == "DE"', or save a suite whose conditions use `Column`."""
_CODE = f"this is code, and a row condition is never run. {_FORMS}"


def parse_condition(given: Any) -> Condition:
    """From either form that Great Expectations saves, to the one of its `Column` conditions."""
    if isinstance(given, str):
        return _from_text(given)
    match given:
        case {"type": "pass_through"}:
            raise ValueError(_CODE)
        case {"type": "and" | "or", "conditions": [_, *_] as parts} if len(given) == 2:
            return {"type": given["type"], "conditions": list(map(parse_condition, parts))}
        case {"type": "nullity", "column": {"name": str()}, "is_null": True | False | "true" | "false" as is_null}:
            if len(given) == 3:
                return {**given, "is_null": is_null in (True, "true")}
        case {"type": "column_comparison", "column": {"name": str()}, "other_column": {"name": str()}}:
            if len(given) == 4 and given.get("operator") in _ORDERINGS:
                return dict(given)
        case {"type": "comparison", "column": {"name": str()}, "operator": operator, "parameter": parameter}:
            is_list = isinstance(parameter, list)
            single = all(isinstance(value, str | int | float) for value in (parameter if is_list else [parameter]))
            if len(given) == 4 and single and operator in (("IN", "NOT_IN") if is_list else _ORDERINGS):
                return dict(given)
    raise ValueError(f"this is no row condition. {_FORMS}")


def _from_text(text: str) -> Condition:
    if not (found := _WRITTEN.fullmatch(text.strip())):
        raise ValueError(_CODE)
    column, value = {"name": found["column"]}, found["value"]
    if value is None:
        return {"type": "nullity", "column": column, "is_null": False}
    parameter = value[1:-1] if value[0] in "\"'" else value
    return {"type": "comparison", "column": column, "operator": found["operator"], "parameter": parameter}


def condition_columns(condition: Condition) -> Iterator[str]:
    yield from (condition[key]["name"] for key in ("column", "other_column") if key in condition)
    for part in condition.get("conditions", ()):
        yield from condition_columns(part)


def condition_text(condition: Condition) -> str:
    if parts := condition.get("conditions"):
        return "(" + f" {condition['type']} ".join(map(condition_text, parts)) + ")"
    name = condition["column"]["name"]
    if condition["type"] == "nullity":
        return f"{name} is {'null' if condition['is_null'] else 'not null'}"
    other = condition["other_column"]["name"] if "other_column" in condition else condition["parameter"]
    return f"{name} {condition['operator']} {other}"
