"""`segmentgate errors`: the rows that the model got wrong, selected and judged exactly as a run does it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from functools import partial

import polars as pl

from segmentgate.config.fields import loose
from segmentgate.config.model import Config
from segmentgate.counting import counts
from segmentgate.counting.listed_classes import with_classes
from segmentgate.errors import InputError
from segmentgate.metrics.classes import find_classes
from segmentgate.phrases import NULL_SEGMENT, quoted, segment_name, shortened, suggestion
from segmentgate.plan.classes import class_keys
from segmentgate.plan.columns import CLASS_COLUMNS, CONFUSION, NOT_POSITIVE
from segmentgate.plan.counting import count_spec
from segmentgate.plan.plan import Plan
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.row_sources import columns_of
from segmentgate.rows.selected_rows import header
from segmentgate.rows.stream import Progress, Stream, opened
from segmentgate.rows.wrong_rows import KINDS, Asked, WrongRowKeeper, WrongRows, marks_of, merged


@dataclass(frozen=True)
class Misses:
    wrong: WrongRows
    # The columns that some of the files lack.
    left_out: list[str]


def find_misses(config: Config, as_of: date, asked: Asked, progress: Progress = lambda done, total: None) -> Misses:
    _refuse_unanswerable(config, asked)
    spec = count_spec(config, as_of, scores=False)
    columns = header(spec, None)
    with opened([_reading(spec, asked, columns)], {}, progress) as stream:
        keep = partial(_kept, stream, columns, marks_of(spec), config.binary)
        wrong = stream.settled(partial(keep, asked))
        if not wrong.has_segment and NULL_SEGMENT in asked.segment.values():  # As the reports spell null.
            nulls = {name: None if value == NULL_SEGMENT else value for name, value in asked.segment.items()}
            wrong = keep(replace(asked, segment=nulls))
    _refuse_without_rows(wrong, asked.segment, config, as_of)
    _refuse_other_classes(wrong.classes, asked.class_name, config)
    shared, every = (columns_of(spec, None, spec.wanted, in_any_file=each) for each in (False, True))
    return Misses(wrong, [name for name in every if name.strip() and name not in shared])


def _reading(spec: CountSpec, asked: Asked, columns: list[str]) -> CountSpec:
    """With the segment, which need not be one of the config's, and every column of the input."""
    segmenting = dict.fromkeys(map(spec.read_from, asked.segment), "--segment")
    return replace(
        spec,
        wanted={**dict.fromkeys(columns, "`errors` writes every column"), **segmenting, **spec.wanted},
        segmentations=(*spec.segmentations, tuple(asked.segment)),
        ids=replace(spec.ids, passengers=tuple(columns)),
    )


def _kept(stream: Stream, columns: list[str], marks: Mapping[str, str], binary: bool, asked: Asked) -> WrongRows:
    spec = replace(stream.specs[0], segmentations=(tuple(asked.segment),))
    spec = with_classes(spec, lambda new_sink: stream.feed([new_sink], counts.merged)[0])
    keeper = partial(WrongRowKeeper, spec, asked, columns, marks, binary)
    found: list[WrongRows] = stream.feed([keeper], partial(merged, limit=asked.limit))
    return found[0]


def _refuse_unanswerable(config: Config, asked: Asked) -> None:
    if asked.kind not in (None, *KINDS):
        raise InputError(f"--kind {quoted([asked.kind])} is unknown. Choose fn, fp or lost.")
    if asked.limit < 1:
        raise InputError(f"--limit {asked.limit} would write no row. Give a number from 1 up.")
    if asked.class_name is not None and not asked.class_name.strip():
        raise InputError("--class is blank, and a blank is no class. Name one, or leave --class out.")
    if not config.labelled:
        raise InputError("there are no labels, so no row is known to be wrong. Name them with --label or --labels.")
    if asked.kind == "lost" and not config.paired:
        raise InputError(
            "--kind lost needs the baseline's answer for each row, which stored counts do not hold. "
            "Name its column in `baseline.column`, or its table with --baseline-input."
        )
    if len(set(map(loose, asked.segment))) < len(asked.segment):
        raise InputError("--segment names one column twice. Keep one.")


def _refuse_without_rows(wrong: WrongRows, segment: Mapping[str, str | None], config: Config, as_of: date) -> None:
    if wrong.has_segment:
        return
    selecting = [name for name in ("filter", "window") if getattr(config, name)]
    among = f" among those kept by {' and '.join(f'`{name}`' for name in selecting)}" if selecting else ""
    among += f" as of {as_of}" if config.window else ""
    if not wrong.segments:
        advice = "Give --as-of the day of the run." if config.window else "Check that the job before wrote them."
        raise InputError(f"the input has no rows{among}. {advice}")
    others = {_likeness(values): values for values in sorted(wrong.segments, key=str)}
    (nearest,) = get_close_matches(_likeness(segment.values()), others, n=1, cutoff=0)
    name, other = (segment_name(dict(zip(segment, each, strict=True))) for each in (segment.values(), others[nearest]))
    raise InputError(
        f"--segment: {shortened(name, 200)} has no rows{among}. The nearest that has is {shortened(other, 200)}."
    )


def _likeness(values: Iterable[str | None]) -> str:
    return ",".join(NULL_SEGMENT if value is None else value.lower()[:100] for value in values)


def _refuse_other_classes(classes: Iterable[tuple[str, str]], asked: str | None, config: Config) -> None:
    held = sorted((role, name) for role, name in classes if name != NOT_POSITIVE)
    names = [name for _, name in held]
    if config.binary:  # As in a run, a third class is refused.
        cells = pl.DataFrame([{role: name} for role, name in held], dict.fromkeys(CLASS_COLUMNS, pl.String))
        whole = counts.Counts({CONFUSION: {(): cells.with_columns(rows=1)}})
        names = find_classes(whole, Plan.of(config)).names
    if asked and class_keys([asked], config.case_sensitive)[0] not in class_keys(names, config.case_sensitive):
        raise InputError(f"--class: no row has the class {quoted([asked])}. {suggestion(asked, names)}")
