"""A small finished result, for tests of where it is stored."""

from datetime import date

from segmentgate.config.load import Settings
from segmentgate.runs import Run
from segmentgate.stages import assess_rows
from tests.support import outcomes, with_defaults


def assessed(run_id, day, **config):
    settings = Settings.from_mapping(with_defaults(config))
    return assess_rows(settings.validated(), Run.start(run_id, date(2026, 3, day)), outcomes(tp=40 + day, fn=5, tn=40))
