"""The history keeps a run that ends in an error too, so that a retry never hides behind an earlier pass."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from segmentgate.cli.exits import explain
from segmentgate.cli.flags import start_run
from segmentgate.config.load import Settings
from segmentgate.config.outputs import Zone
from segmentgate.errors import InputError, StoreError
from segmentgate.runs import Run
from segmentgate.store.places import history_at, output_at
from segmentgate.versions import error_document


@dataclass(frozen=True)
class Attempt:
    """What the command line says of a run, before any of it is validated."""

    run_id: str | None
    as_of: str | None
    tags: list[str] | None
    baseline: str | None

    @contextmanager
    def recorded(self, settings: Settings) -> Iterator[Run]:
        self._refuse_own_baseline(settings)
        run = start_run(self.run_id, None)  # A bad day or tag is an error of this run too.
        try:
            run = start_run(self.run_id, self.as_of, self.tags)
            yield run
        except BaseException as error:
            _keep_error(settings.path("history"), _in_its_zone(run, settings), error)
            raise

    def record(self, settings: Settings, error: BaseException) -> None:
        """For an error before the run could start, which the caller raises."""
        with suppress(InputError), self.recorded(settings):
            raise error

    def _refuse_own_baseline(self, settings: Settings) -> None:
        """A script that takes the newest entry for its baseline would compare a retry with itself."""
        history, baseline = settings.path("history"), self.baseline or settings.path("baseline", "run")
        if not (history and baseline and self.run_id):
            return
        if output_at(history_at(history).entry(self.run_id)).is_named_by(baseline):
            raise InputError(f"the baseline {baseline} is the entry that this run replaces. Choose an earlier run.")


def _in_its_zone(run: Run, settings: Settings) -> Run:
    try:
        return run.in_zone(TypeAdapter(Zone).validate_python(settings.values.get("timezone") or "UTC"))
    except ValidationError:  # The zone may be the very mistake.
        return run


def _keep_error(history: str | None, run: Run, error: BaseException) -> None:
    if history:
        document = error_document(explain(error)) | {"run": run.about()}
        with suppress(OSError, InputError, StoreError):
            history_at(history).keep_error(run.id, json.dumps(document, indent=1).encode())
