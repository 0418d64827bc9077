"""When a night's rows or positives are too few, going by the last ordinary nights. Arrays over all segments."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from segmentgate.gate.proofs import EXPECTED_SUPPORT
from segmentgate.metrics.confusion import Floats, Integers

Flags = NDArray[np.bool_]

NIGHTS, FEWEST_NIGHTS = 14, 3
# Less than a fifth of a usual volume of 50 is no chance.
SHRINKAGE, TELLING_VOLUME = 5, 50
# The least share of a weekday's volume that a weekend is taken to have, until one has been seen.
_QUIETEST = 0.1
# A weekend under this share of the median has only its own two nights to go by, so it gets twice the room.
_QUIET = 0.8
# So does a segment whose busiest night is this much above its median: its volume swings by itself.
_SWING = 1.2


@dataclass(frozen=True)
class Volumes:
    """Each segment's last ordinary nights, the latest last."""

    # By segment and night: the day's ordinal, or 0 where there was none.
    days: Integers
    # By segment, measure (rows, positives) and night. NaN where there was none.
    counts: Floats
    # By segment and measure: whether it fell short, and has neither come back nor been accepted.
    short: Flags

    @classmethod
    def unknown(cls, segments: int) -> "Volumes":
        days, counts = np.zeros((segments, NIGHTS), int), np.full((segments, 2, NIGHTS), np.nan)
        return cls(days, counts, np.zeros((segments, 2), bool))

    def compared(self, tonight: Floats, day: date, overall_ids: Integers, *, weekend: bool) -> tuple[Flags, Floats]:
        """By segment and measure: whether tonight falls short, and of what."""
        quartile, median, most = _quantiles(self.counts, 0.25, 0.5, 1)
        alike = (self.days > 0) & ((day.toordinal() - self.days) % 7 == 0)
        that_weekday = np.sort(np.where(alike[:, None], self.counts, np.nan))
        # Any other day must have been quiet twice: once may have been a holiday.
        usual = np.minimum(quartile, np.nan_to_num(that_weekday[..., 0 if weekend else 1], nan=np.inf))
        has_room = np.broadcast_to((most > median * _SWING)[:, :1], usual.shape)
        if weekend:
            with np.errstate(divide="ignore", invalid="ignore"):
                lull = np.nan_to_num(tonight[overall_ids, 0] / quartile[overall_ids, 0], nan=1).clip(_QUIETEST, 1)
            is_first = ~alike.any(1)[:, None] & ~self.short
            usual = np.where(is_first, usual * lull[:, None], usual)
            has_room = has_room | (~is_first & (usual < median * _QUIET))
        least = usual / np.where(has_room, 2 * SHRINKAGE, SHRINKAGE)
        is_few, is_none = tonight < least, tonight == 0
        is_lost = is_none & (quartile >= TELLING_VOLUME) & (usual >= EXPECTED_SUPPORT)
        return (is_few & (usual >= TELLING_VOLUME)) | is_lost | (self.short & (is_few | is_none)), usual

    def after(self, tonight: Floats, day: date, short: Flags, *, held: Flags, accepted: Flags) -> "Volumes":
        """A night that fell short, or is `held`, never becomes the usual. An `accepted` one replaces all before it."""
        is_dead = (tonight[:, 1] == 0) & (tonight[:, 0] * self.prevalence >= EXPECTED_SUPPORT)
        moves = ~(held | short.any(1) | is_dead)
        days, counts = self.days.copy(), self.counts.copy()
        days[moves, :-1], counts[moves, :, :-1] = self.days[moves, 1:], self.counts[moves, :, 1:]
        days[moves, -1], counts[moves, :, -1] = day.toordinal(), tonight[moves]
        days[accepted], counts[accepted] = 0, np.nan
        # As often as it takes to judge the very next night.
        days[accepted, -FEWEST_NIGHTS:] = day.toordinal()
        counts[accepted, :, -FEWEST_NIGHTS:] = tonight[accepted, :, None]
        return Volumes(days, counts, short & ~accepted[:, None])

    @property
    def prevalence(self) -> Floats:
        """Each segment's share of positives. NaN where it has had none."""
        rows, positives = np.nansum(self.counts, -1).T
        return np.asarray(np.where(positives > 0, positives, np.nan) / rows.clip(1))


def _quantiles(counts: Floats, *shares: float) -> Floats:
    """Always one night's own count: between a weekend's and a weekday's, it would be too much for a weekend."""
    nights = np.isfinite(counts).sum(-1, keepdims=True)
    places = ((nights - 1).clip(0) * shares).astype(int)
    quantiles = np.take_along_axis(np.sort(counts), places, -1)
    return np.moveaxis(np.where(nights >= FEWEST_NIGHTS, quantiles, np.nan), -1, 0)
