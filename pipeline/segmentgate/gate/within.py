"""A check with `within`: which rows of a segment meet which of its reference, and how many meet none."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from segmentgate.config.checks import EXTREMES, Check
from segmentgate.config.fields import Segmentation
from segmentgate.counting.counts import MAX_PAIRS
from segmentgate.errors import InputError
from segmentgate.gate.columns import DECIMALS
from segmentgate.gate.references import with_named_reference
from segmentgate.metrics.comparisons import Comparison
from segmentgate.metrics.confusion import Floats, Targets
from segmentgate.metrics.mantel_haenszel import Strata, pooled, worst_of
from segmentgate.metrics.measurements import Measurements, defined
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import quoted
from segmentgate.plan.columns import keys

# With less of a segment compared, its finding does not speak for it.
LEAST_COMPARED = 0.8
# A stratum weighs no more than its smaller side, so one case cannot be the counterpart of any number.
_MOST_FOR_EACH = 100


def measured_within(targets: pl.DataFrame, check: Check, measured: Measurements) -> tuple[pl.DataFrame, Comparison]:
    """The targets, each with its `reference` and the share of it that was `compared`, and the pooled comparisons."""
    if lists := sorted(measured.counts.list_columns.intersection(check.within or ())):
        place = measured.plan.place("checks", measured.plan.checks.index(check), "within")
        raise InputError(
            f"{place}: {quoted(lists)} holds lists, so a row would be compared once for each element. "
            "Name a column with one value in each row."
        )
    within = _Within(check, measured)
    if check.against in EXTREMES:
        return within.against_worst(targets)
    if check.against == "overall":
        return within.compare(targets.with_columns(reference="whole"))
    return within.compare(with_named_reference(targets, check, measured))


@dataclass(frozen=True)
class _Within:
    check: Check
    measured: Measurements

    @cached_property
    def _parts(self) -> pl.DataFrame:
        """For each segment's `id` and each `stratum` in which it has rows, the segment that is that `part` of it."""
        crossings = self.measured.plan.crossings(self.check)
        parts = pl.concat(self._parts_of(columns, crossing) for columns, crossing in crossings.items())
        values = keys(self.check.within or ())
        strata = parts.select(values).unique(maintain_order=True).with_row_index("stratum")
        return parts.join(strata, values, nulls_equal=True, maintain_order="left").drop(values)

    def _parts_of(self, columns: Segmentation, crossing: Segmentation) -> pl.DataFrame:
        segments, among, shared = self.measured.segments, self.measured.among, ["whole", *keys(columns)]
        parts = segments.filter("present", among([crossing])).select("whole", *keys(crossing), "row_share", part="id")
        owned = parts.join(
            segments.filter(among([columns])).select("id", *shared), shared, nulls_equal=True, maintain_order="left"
        )
        return owned.select("id", "part", "row_share", *keys(self.check.within or ()))

    def _targets(self, frame: pl.DataFrame, ids: str) -> Targets:
        classes = frame["class"].clip(0) if METRICS[self.check.metric].per_class else frame["class"]
        return Targets(frame[ids].to_numpy(), classes.to_numpy())

    def _cases(self, frame: pl.DataFrame, ids: str) -> Floats:
        metric = METRICS[self.check.metric]
        share = metric.share(self.measured.plan.task)
        assert share
        return np.asarray(share.total(self.measured.model.tally(metric, self._targets(frame, ids)).support))

    def _refuse_many(self, comparisons: int) -> None:
        if comparisons > MAX_PAIRS:
            raise InputError(
                f"{quoted([self.check.title])} takes {comparisons:,} comparisons, past the limit of {MAX_PAIRS:,}. "
                "Use coarser columns, or name one segment in `against`."
            )

    def compare(self, pairs: pl.DataFrame) -> tuple[pl.DataFrame, Comparison]:
        self._refuse_many(int(pairs.join(self._parts.group_by("id").len(), "id")["len"].cast(pl.Int64).sum()))
        theirs = self._parts.select("stratum", reference="id", counterpart="part")
        met = (
            pairs.select("id", "reference", "class")
            .with_row_index("pair")
            .join(self._parts, "id", maintain_order="left")
            .join(theirs, ["reference", "stratum"], maintain_order="left")
        )
        cases, others = self._cases(met, "part"), self._cases(met, "counterpart")
        if self.check.against == "overall":  # Alone in a stratum, a segment would be compared with itself.
            others = others - cases
        met = met.with_columns(cases=cases, others=others).filter(others > 0)
        both = met.filter(pl.col("cases") > 0)
        sides = self._targets(both, "part"), self._targets(both, "counterpart")
        strata = Strata(both["pair"].to_numpy(), *sides, pairs.height)
        measure = pooled(self.check.kind, METRICS[self.check.metric], self.measured.model, strata)
        # Most rows may have a counterpart, and yet few of the positives.
        of_rows = np.bincount(met["pair"], met["row_share"], pairs.height) / pairs["row_share"].to_numpy()
        most = pl.max_horizontal(_MOST_FOR_EACH, 2 * (pl.sum("cases") / pl.sum("others")).over("pair"))
        matched = met.select(pl.min_horizontal("cases", most * pl.col("others"))).to_series()
        compared = np.minimum(of_rows, np.bincount(met["pair"], matched, pairs.height) / self._cases(pairs, "id"))
        return pairs.with_columns(compared=defined(compared).round(DECIMALS)), measure

    def against_worst(self, targets: pl.DataFrame) -> tuple[pl.DataFrame, Comparison]:
        """The highest overall may owe that to its mix, so each segment meets every other, and the worst case counts."""
        check, measured, group = self.check, self.measured, ["whole", "segmentation"]
        covered = measured.segments.filter(
            "present", ~pl.col("unknown"), measured.among(measured.plan.covered_by(check))
        )
        rivals = covered.select(*group, reference="id", its_share="row_share", unsound="too_many_invalid")
        self._refuse_many(int(targets.join(rivals.group_by(group).len(), group)["len"].cast(pl.Int64).sum()))
        own = targets.select("id", "class", "row_share", *group).with_row_index("target")
        pairs = own.join(rivals, group, maintain_order="left_right").filter(pl.col("id") != pl.col("reference"))
        _, every = self.compare(pairs)
        evidence, value = measured.plan.config.evidence_for(check), pl.col("value")
        supported = evidence.is_enough(pl.min_horizontal("support", "its_support"), pl.col("its_share"))
        pairs = pairs.with_columns(
            value=defined(every.value), support=every.segment.support, its_support=every.reference.support
        ).with_columns(eligible=supported & value.is_not_null() & ~pl.col("unsound"))
        # Where none is eligible, the best supported stands in, and its own reason makes the finding inconclusive.
        harm = pl.when("eligible").then(-value if check.against == "highest" else value)
        ranked = pairs.sort(harm, "its_support", descending=True, nulls_last=True, maintain_order=True)
        picks = own.select("target").join(
            ranked.unique("target", keep="first"), "target", "left", maintain_order="left"
        )
        targets, picked = self.compare(targets.with_columns(picks["reference"]))
        standing = pairs.filter(
            pl.col("eligible") | (pl.col("reference") == pl.lit(picks["reference"]).gather("target"))
        )
        owners = standing["target"].to_numpy()
        return targets, worst_of(self.compare(standing)[1], owners, picked, highest=check.against == "highest")
