"""With `other_answers: wrong`: which answers are counted under their own text. The others may be anybody's words."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from segmentgate.plan.classes import class_key

OTHER_ANSWERS = "(no class)"
NAMED_ANSWERS = 100
_WIDTH = 60
# A text that so many rows share is no one row's.
_SHARED_ROWS = 20


@dataclass(frozen=True)
class KnownAnswers:
    # By key: the labels' classes, and the text under which each of the commonest other answers is counted.
    classes: frozenset[str]
    others: Mapping[str, str]
    case_sensitive: bool

    @classmethod
    def of(cls, labels: pl.Series, answers: pl.DataFrame, most: int, case_sensitive: bool) -> "KnownAnswers":
        """`answers` has a `text` and its `rows`. Short ones are kept, since another run's labels may have them."""
        text, rows = pl.col("text"), pl.col("rows")
        key = class_key(text, case_sensitive)
        labelled = labels.drop_nulls().unique().to_frame("text")
        classes = labelled.select(key).to_series()
        width = max(_WIDTH, labelled.select(text.str.len_chars().max()).item() or 0)
        stray = answers.filter(~key.is_in(classes.implode()), text != OTHER_ANSWERS).sort("text")
        stray = stray.group_by(key=key).agg(text.first(), rows.sum())
        is_short = text.str.len_chars() <= width
        # Where the limit falls among equally common ones, none of them is kept.
        kept = stray.filter(is_short | (rows >= _SHARED_ROWS)).filter(rows.rank("max", descending=True) <= most)
        shown = pl.when(is_short).then(text).otherwise(text.str.head(width - 1) + "…")
        return cls(frozenset(classes), dict(kept.select("key", shown).rows()), case_sensitive)

    def folded(self, text: pl.Expr) -> pl.Expr:
        key = class_key(text, self.case_sensitive)
        other = key.replace_strict(self.others, default=OTHER_ANSWERS, return_dtype=pl.String)
        return pl.when(key.is_in(list(self.classes)) | text.is_null()).then(text).otherwise(other)
