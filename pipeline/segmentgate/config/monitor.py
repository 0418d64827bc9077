"""The part of the config that has a nightly job pool its runs."""

from pydantic import Field

from segmentgate.config.fields import Section

MAX_RUNS = 1_024


class Monitor(Section):
    runs: int = Field(64, ge=1, le=MAX_RUNS)
    """The most runs in a pool, this one included."""
    horizon: int = Field(365, ge=1, le=1_000_000)
    """In so many runs, the chance of any false alarm is at most 1 - `confidence`."""

    @property
    def sizes(self) -> list[int]:
        """The runs in each pool: 1, 2, 4 and so on."""
        return [min(2**power, self.runs) for power in range((self.runs - 1).bit_length() + 1)]

    @property
    def strictness(self) -> int:
        """How many ways the chance of a false alarm is shared: in each run, among the pools and the doubts."""
        return self.horizon * (len(self.sizes) + 1)
