"""How two columns go together: the evidence against which guesses are checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from segmentgate.rows.sample import Column

# Standard errors. Chance alone gets this far about once in 700 times.
_BEYOND_CHANCE = 3.0


def crossed(first: pl.Series, second: pl.Series) -> pl.DataFrame:
    """The `rows` of each pair of a `first` and a `second` value."""
    return pl.DataFrame({"first": first, "second": second}).drop_nulls().group_by("first", "second").len("rows")


def explained(by: pl.Series, values: pl.Series) -> float:
    """Goodman and Kruskal's lambda: the share of errors in guessing `values` that knowing `by` removes."""
    cells = crossed(by.fill_null(""), values)
    if not cells.height:
        return 0.0
    blind = cells.group_by("second").agg(pl.col("rows").sum())["rows"].to_numpy().max()
    knowing = cells.group_by("first").agg(pl.col("rows").max())["rows"].sum()
    errors = cells["rows"].sum() - blind
    return float((knowing - blind) / errors) if errors else 0.0


def are_copies(first: Column, second: Column) -> bool:
    """Whether each is the other, at most spelled in another way."""
    cells = crossed(first.texts, second.texts)
    return 0 < cells.height == cells["first"].n_unique() == cells["second"].n_unique()


def matches(cells: pl.DataFrame) -> int:
    """The rows whose crossed values are equal."""
    return int(cells.filter(pl.col("first") == pl.col("second"))["rows"].sum())


def agree(cells: pl.DataFrame, meaning: Mapping[str, str] | None = None) -> bool:
    """Whether crossed values are equal beyond chance, once `meaning` has translated the first.

    The z-test of Cohen's kappa: (observed - expected) / sqrt((expected + expected² - Σ p q (p + q)) / n).
    """
    cells = cells.with_columns(pl.col("first").replace(meaning)) if meaning else cells
    if not (total := cells["rows"].sum()):
        return False
    first, second = (
        cells.group_by(value=side).agg((pl.col("rows").sum() / total).alias(side)) for side in ("first", "second")
    )
    p, q = first.join(second, "value").select("first", "second").to_numpy().T
    observed = matches(cells) / float(total)
    expected = p @ q
    variance = (expected + expected**2 - (p * q) @ (p + q)) / float(total)
    return bool(variance > 1e-15 and observed - expected > _BEYOND_CHANCE * variance**0.5)


def best_match(cells: pl.DataFrame, firsts: list[str], seconds: list[str]) -> dict[str, str]:
    """The one-to-one pairing under which most rows agree, as a linear assignment."""
    from scipy.optimize import linear_sum_assignment

    rows = np.zeros((len(firsts), len(seconds)))
    across, down = ({value: place for place, value in enumerate(values)} for values in (firsts, seconds))
    for first, second, count in cells.select("first", "second", "rows").rows():
        if first in across and second in down:
            rows[across[first], down[second]] += count
    # Where the rows do not tell, the order given stands.
    pairs = linear_sum_assignment(rows + np.eye(*rows.shape) / (2 * len(firsts)), maximize=True)
    return {firsts[first]: seconds[second] for first, second in zip(*pairs, strict=True)}


def ranking(scores: pl.Series, chosen: pl.Series) -> tuple[float, bool]:
    """The chance that a chosen row outscores another, and whether it differs from a half beyond chance.

    Mann and Whitney's U / (m n), whose variance under chance is (m + n + 1) / (12 m n).
    """
    rows = pl.DataFrame({"score": scores, "chosen": chosen}).drop_nulls().with_columns(pl.col("score").rank())
    ranks: Any = rows.filter("chosen")["score"]
    m, n = len(ranks), rows.height - len(ranks)
    if not (m and n):
        return 0.5, False
    area = (ranks.sum() - m * (m + 1) / 2) / (m * n)
    return area, abs(area - 0.5) > _BEYOND_CHANCE * ((m + n + 1) / (12 * m * n)) ** 0.5


def in_order(keys: list[str]) -> list[str]:
    """As encoders number classes: numbers by size, and words by the alphabet."""
    return sorted(keys, key=int) if are_whole(keys) else sorted(keys)


def are_whole(keys: list[str]) -> bool:
    return all(key.removeprefix("-").isdecimal() for key in keys)
