"""Tables are only compared on the same ids, or a candidate could win by leaving out the hard rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from segmentgate.errors import InputError
from segmentgate.phrases import plural, quoted
from segmentgate.plan.spec import CountSpec
from segmentgate.rows.joins.ids import as_key, key_names
from segmentgate.rows.row_sources import Frames
from segmentgate.rows.selected_rows import only_selecting, reading_for
from segmentgate.rows.sinks import PreparedChunk
from segmentgate.rows.stream import opened


class IdDigest(NamedTuple):
    """The same for the same ids, in any order and in any type."""

    ids: int
    hashes: int

    @classmethod
    def merged(cls, parts: Sequence["IdDigest"]) -> "IdDigest":
        return cls(sum(part.ids for part in parts), sum(part.hashes for part in parts) % 2**64)


class _Digester:
    done = False

    def __init__(self, spec: CountSpec, id_columns: Sequence[str]) -> None:
        self.spec, self.parts = spec, list[IdDigest]()
        self.columns = dict(zip(key_names(id_columns), id_columns, strict=True))

    def add(self, rows: PreparedChunk) -> None:
        for batch in rows.batches({key: rows.expressions.column(name)[0] for key, name in self.columns.items()}):
            keys = pl.DataFrame([as_key(batch[key]).cast(pl.String).alias(key) for key in self.columns])
            self.parts.append(IdDigest(keys.height, int(keys.hash_rows().to_numpy().sum())))

    def result(self) -> IdDigest:
        return IdDigest.merged(self.parts)


def id_digest(spec: CountSpec, frames: Frames) -> IdDigest:
    """Of the selected rows, whose ids counting has shown to be unique."""
    wanted = {name: spec.wanted[name] for name in spec.ids.columns}
    with opened([reading_for(spec, wanted)], frames, lambda done, total: None) as stream:
        stream = replace(stream, specs=[only_selecting(stream.specs[0], wanted)])
        sink = partial(_Digester, stream.specs[0], spec.ids.columns)
        return stream.settled(partial(stream.feed, [sink], IdDigest.merged))[0]


def refuse_other_ids(digests: Mapping[str, IdDigest], id_columns: Sequence[str]) -> None:
    (first, own), *others = digests.items()
    for name, digest in others:
        if digest != own:
            theirs = "as many, but not the same" if digest.ids == own.ids else f"{digest.ids:,}"
            raise InputError(
                f"the candidates hold different ids in {quoted(id_columns)}: {quoted([first])} has "
                f"{plural(own.ids, 'id')}, and {quoted([name])} has {theirs}. Have every model answer the same rows."
            )
