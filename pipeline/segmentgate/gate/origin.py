"""Which rows a run counted."""

from dataclasses import dataclass

from segmentgate.config.model import Config
from segmentgate.runs import Run
from segmentgate.sources.table import InputFile


@dataclass(frozen=True)
class Origin:
    """Which rows one run counted. Pooled counts have several origins, and no row may be in two."""

    run_id: str
    started_at: str
    inputs: list[InputFile]
    filter: dict[str, list[str | None]]
    # The column, the first day and the last.
    window: tuple[str, str, str] | None

    @classmethod
    def of(cls, run: Run, config: Config, inputs: list[InputFile]) -> "Origin":
        window = None
        if config.window:
            first, last = config.window.span(run.as_of)
            window = (config.window.column, str(first), str(last))
        kept = {column: list(values) for column, values in config.filter.items()}
        return cls(run.id, run.started_at, inputs, kept, window)
