"""How unlikely something must be before it is taken for more than chance."""

from segmentgate.config.model import Config
from segmentgate.metrics.intervals import Level

# A doubt stops a job, so it takes stronger evidence than a finding does.
_RARER = 10


def beyond_chance(config: Config) -> Level:
    """With `monitor`, the doubts share one pool's chance of a false alarm."""
    return Level.of(config.evidence.confidence).shared(
        max(2 * config.monitor.strictness, _RARER) if config.monitor else _RARER
    )
