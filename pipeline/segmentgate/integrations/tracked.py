"""A result as MLflow's tags and metrics, under names that each of its stores accepts and tells apart."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from segmentgate.config.model import sha256
from segmentgate.gate.assessment import Assessment
from segmentgate.metrics.classes import NO_CLASS
from segmentgate.phrases import WHOLE_TABLE, printable
from segmentgate.reports.figures import of_segments
from segmentgate.versions import VERSION

PREFIX = "segmentgate"
VERDICT_TAG = f"{PREFIX}.verdict"
MAX_SEGMENTS = 50
MAX_SEGMENT_VALUES = 2_000

# MLflow allows a name 250 characters, and a file store allows each part of it 255 bytes.
_PLAIN_LENGTH = 80
_HINT_LENGTH = 48
_TAG_LENGTH = 5_000
_PLAIN_WORD = re.compile(r"-?\w+(?:[ -]\w+)*", re.ASCII)

Words = tuple[str | None, ...]


@dataclass(frozen=True)
class Tracked:
    tags: dict[str, str]
    metrics: dict[str, float]
    # The segment, class and metric that each name stands for.
    legend: dict[str, dict[str, Any]]


def tracked(result: Assessment) -> Tracked:
    values = _values(result)
    segments = {number: json.loads(result.segments["segment"][number]) for number in values["id"].unique()}
    words = {number: tuple(word for pair in own.items() for word in pair) for number, own in segments.items()}
    places = names([own or (WHOLE_TABLE,) for own in words.values()])
    classes = names([(name,) for name in values["class"].drop_nulls().unique()])
    metrics, legend = _totals(result), {}
    for number, class_name, metric, value in values.rows():
        place = places[words[number] or (WHOLE_TABLE,)]
        name = f"{PREFIX}/{place}/{metric}" + ("" if class_name is None else f".{classes[class_name,]}")
        metrics[name] = value
        legend[name] = {"segment": segments[number], "class": class_name, "metric": metric}
    return Tracked(_tags(result), metrics, legend)


def names(subjects: Sequence[Words]) -> dict[Words, str]:
    """Words joined by dots. Where MLflow would refuse that, or a store confuse two, a hash of the words follows.

    No plain name holds `--`, so none can equal one with a hash.
    """
    plain = {words: name for words in subjects if (name := _plain(words))}
    spellings = Counter(name.lower() for name in plain.values())  # MySQL and some file systems ignore letter case.
    sole = {words: name for words, name in plain.items() if spellings[name.lower()] == 1}
    return {words: sole.get(words) or _hashed(words) for words in subjects}


def _plain(words: Words) -> str | None:
    name = ".".join(word or "" for word in words)
    return name if len(name) <= _PLAIN_LENGTH and all(_PLAIN_WORD.fullmatch(word or "") for word in words) else None


def _hashed(words: Words) -> str:
    hint = ".".join(re.sub(r"\W+", "_", "null" if word is None else word) or "_" for word in words)
    return f"{hint[:_HINT_LENGTH]}--{hashlib.sha256(json.dumps(words).encode()).hexdigest()[:12]}"


def _values(result: Assessment) -> pl.DataFrame:
    """All of the whole table's, and the worst segments'. Where those are too many, the classes' own go first."""
    chosen = result.ranked_segments.filter("present").head(MAX_SEGMENTS + 1).with_row_index("place")
    finite = result.metrics.filter(pl.col("value").is_finite())
    measured = of_segments(finite, chosen["id"]).join(chosen.select("id", "place"), "id")
    sizes = chosen.select("id", "place", metric=pl.lit("rows"), value=pl.col("rows").cast(pl.Float64))
    values = pl.concat([sizes, measured.cast({"metric": pl.String})], how="diagonal_relaxed")
    named = result.measured.classes.name(pl.col("class").fill_null(NO_CLASS))
    values = values.with_columns(named.alias("class")).sort(pl.col("class").is_not_null(), "place", maintain_order=True)
    parts = [values.filter(id=0), values.filter(pl.col("id") != 0).head(MAX_SEGMENT_VALUES)]
    return pl.concat(parts).select("id", "class", "metric", "value")


def _totals(result: Assessment) -> dict[str, float]:
    totals = {
        "gate/passed": result.verdict == "passed",
        "gate/failed_findings": result.count("failed"),
        "gate/inconclusive_findings": result.count("inconclusive"),
        "gate/warnings": result.count("failed", blocking=False),
        "gate/doubts": len(result.doubts),
        **{f"rows/{kind}": count for kind, count in result.rows.as_dict().items() if isinstance(count, int)},
    }
    return {f"{PREFIX}/{name}": float(total) for name, total in totals.items()}


def _tags(result: Assessment) -> dict[str, str]:
    words = {key: _tag_words(key) for key in result.run.tags}
    keys = names(list(words.values()))
    own = {
        "verdict": result.verdict,
        "summary": result.summary,
        "run_id": result.run.id,
        "as_of": str(result.run.as_of),
        "version": VERSION,
        "config_sha256": sha256(result.config.resolved()),
    }
    tags = {keys[words[key]]: value for key, value in result.run.tags.items()}
    tags |= {f"{PREFIX}.{key}": value for key, value in own.items()}
    return {key: printable(value, _TAG_LENGTH) for key, value in tags.items()}


def _tag_words(key: str) -> Words:
    """A key that poses as ours or as MLflow's is left whole, so that its dots earn it a hash."""
    return (key,) if key.lower().startswith((f"{PREFIX}.", "mlflow.")) else tuple(key.split("."))
