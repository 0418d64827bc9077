"""The columns of the tables that counting hands on. Each has a column of text for each segment column, too."""

from collections.abc import Iterable

import polars as pl

from segmentgate.plan.models import MODELS

# What a threshold predicts below it. No class is blank, so this collides with none.
NOT_POSITIVE = ""
# What a join writes for the classes `labels.present` and `labels.absent`, so that `recode` does not change them.
PRESENT, ABSENT = "\0present", "\0absent"
CLASS_COLUMNS = ("label", *(model.prediction for model in MODELS))
# The score from which each model's prediction may be made.
SCORE_OF = {model.prediction: model.score for model in MODELS}
# Models that are counted together are numbered, from the one that is judged.
MODEL_OF = {model.score: model.number for model in MODELS}

# Every statistic has these sums. `support` leaves out rows of weight 0, and `squared` sums squared weights.
SUM_TYPES = {"rows": pl.Int64(), "support": pl.Int64(), "weight": pl.Float64(), "squared": pl.Float64()}
SUMS = tuple(SUM_TYPES)

# A row for each label, prediction and baseline that occur together, as text. An unlabeled row's label is null.
# `fault` names the role that makes the rows invalid. The other statistics hold valid rows only.
CONFUSION = "confusion"
CONFUSION_KEYS = dict.fromkeys((*CLASS_COLUMNS, "fault"), pl.String())

# A row for each model, true class and range of scores. `positive` is null for unlabeled rows. The scores lie from
# `lowest` to `highest`, which are null where an earlier release did not record them, and `score` stands for them.
# Stored tables have the further key `coarse`, for bins that were widened so that they link no rows.
SCORES = "scores"
SCORE_KEYS = {"model": pl.Int32(), "positive": pl.Boolean()}
SCORE_KEYS |= dict.fromkeys(("score", "lowest", "highest"), pl.Float64())
# The same, with `positive` for what was predicted. Only for the whole table, where a column holds the prediction.
ORDERING = "ordering"
# The same again, for the segmentations that a check on an expected metric covers. This one is stored.
PREDICTED_SCORES = "predicted_scores"

# A row for each true class (`positive`) of the labelled rows and, where rows have weights, one more that is not
# `weighted`. For each quantity q there are the sums `sum_q` of w q, `sum_q_by_squared` of w² q and `sum_q_squared` of
# w² q². A baseline's scores add the same as `sum_baseline_q`, and `sum_q_paired` of w² times both models' q.
# `sum_outside` and `sum_baseline_outside` count the scores outside 0 to 1, with which the other sums mean nothing.
# In stored tables, `sum_q` is off by at most `sum_q_rounding`.
LOSSES = "losses"
QUANTITIES = ("score", "squared_error", "log_loss")

# With a score for each class. The first is `SCORES` of the labelled rows, for each `class` against the rest. The second
# has the confusion's columns without the answers, and the rank that each model gives the label, 0 being the best.
# `LOSSES` then has only the log loss, and `sum_total` adds up all the scores.
CLASS_SCORES, RANKS = "class_scores", "ranks"
RANK_OF = {model.score: model.rank for model in MODELS}

# What coarse bins do not give is stored beside them. `sum_runs` tells whether a segment's rows are still of one run.
# The first has a row for each model and `class`, with its areas as keys. The second has the cells (`positive`,
# `selected`) at the `threshold` of each `condition` and `level` that a check has. Both have the key `weighted`.
AREAS, OPERATING = "areas", "operating_points"

# In a multilabel task the confusion's cells hold these marks in place of sets, and tell which rows match exactly.
SET_MARKS = EMPTY_SET, LABELLED_SET, OTHER_SET = ("no class", "the labels", "other classes")
# A row for each class that a row's label, prediction or baseline holds: those that do name it, and the others are null.
# A class's kind is the sum of their `ROLE_BITS`. `sum_beside_k` adds up w² times the row's number of classes of kind k.
# Where rows have weights, each comes once more, not `weighted`. The table by bucket has no such sums.
MEMBERS = "members"
ROLE_BITS = dict(zip(CLASS_COLUMNS, (4, 2, 1), strict=True))

# With `sampled_by`: the confusion, with further keys. `stratum` has the values of its columns as a JSON object, and
# `by_prediction` says whether the predicted class parts the strata too. `draw` names the run, unless it is this one.
# `blank` marks the rows that were chosen for labelling and have no label.
STRATA = "strata"
# With `sampled_by`, a join adds this column: whether the labels' table lists the row's id.
LISTED = "labels:listed"

# With `columns.cluster`, these statistics are counted once more, under these names, with the further key `bucket`.
BY_BUCKET = {CONFUSION: "clusters"} | {
    name: f"cluster_{name}" for name in (SCORES, LOSSES, CLASS_SCORES, RANKS, MEMBERS)
}
CLUSTERS, CLUSTER_MEMBERS = BY_BUCKET[CONFUSION], BY_BUCKET[MEMBERS]
BUCKETS = 256


def probability(role: str) -> str:
    """Among the rows in roles: a score as the probability of `positive`, if it is one."""
    return f"{role} as a probability"


def key(column: str) -> str:
    """The name of a segment column inside our tables."""
    return f"segment:{column}"


def keys(segmentation: Iterable[str]) -> list[str]:
    return [key(column) for column in segmentation]


def weighing_one(table: pl.DataFrame) -> pl.DataFrame:
    """With the other `SUMS` as they are where each of the `rows` weighs 1."""
    rows = pl.col("rows").cast(pl.Float64)
    return table.with_columns(support="rows", weight=rows, squared=rows)


def is_sum(name: str) -> bool:
    """A statistic's own sums are told from its keys by their names, so merging needs no more than the tables."""
    return name in SUMS or name.startswith("sum_")


def kinds_of(paired: bool) -> range:
    """The ways in which a class can be among a row's label, its prediction and any baseline."""
    return range(1, 8) if paired else range(2, 8, 2)


def cooccurrence(kind: int) -> str:
    return f"sum_beside_{kind}"
