"""Axes. Positions are percentages, so that a picture takes any width while its text keeps its size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10

import numpy as np

_MOST_STEPS = 4
_NARROWEST = 1e-6


@dataclass(frozen=True)
class Scale:
    """`knots` are rising values at even distances: two for a linear axis, more for one that goes by rank."""

    knots: Sequence[float]
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def around(cls, values: Iterable[float | None]) -> "Scale":
        """The shortest linear axis with round ends that holds the values."""
        known = [value for value in values if value is not None and isfinite(value)] or [0, 1]
        low, high = min(known), max(known)
        if high - low <= _NARROWEST * max(abs(low), abs(high)):
            low, high = min(low, 0), max(high, 1)
        rough = high / _MOST_STEPS - low / _MOST_STEPS
        unit = 10.0 ** floor(log10(rough))
        step = next(unit * times for times in (1, 2, 2.5, 5, 10) if unit * times >= rough * (1 - 1e-9))
        marks = [step * count for count in range(floor(low / step + 1e-9), ceil(high / step - 1e-9) + 1)]
        return cls((marks[0], marks[-1]), [(mark, f"{mark:.8g}") for mark in marks])

    def at(self, value: float) -> float:
        """Values beyond an end sit on it."""
        if len(self.knots) > 2:
            return round(float(np.interp(value, self.knots, np.linspace(0, 100, len(self.knots)))), 1)
        low, high = self.knots
        return round(min(max((value - low) / (high - low), 0), 1) * 100, 1)

    def along(self, values: Iterable[float | None]) -> list[float]:
        """Many positions at once, with NaN for an undefined value."""
        places = np.interp(np.array(list(values), float), self.knots, np.linspace(0, 100, len(self.knots)))
        return list(places.round(1).tolist())


UNIT = Scale.around([0, 1])
