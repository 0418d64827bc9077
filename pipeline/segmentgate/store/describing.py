"""A finished result's manifest."""

from collections.abc import Mapping

from segmentgate.counting.counts import Counts
from segmentgate.counting.files import STORED
from segmentgate.gate.assessment import Assessment
from segmentgate.store.count_key import count_key, input_key
from segmentgate.store.manifest import Digest, Manifest, StoredRun


def manifest_of(result: Assessment, counts: Counts, files: Mapping[str, Digest], predicate_sha256: str) -> Manifest:
    """`counts` are those that were stored."""
    return Manifest(
        verdict=result.verdict,
        run=StoredRun(**result.run.about()),
        judged=all(origin.started_at != result.run.started_at for origin in result.origins),
        rows=result.rows.as_dict(),
        allowed=result.count("inconclusive", allowed=True),
        input=input_key(result.config),
        key=count_key(result.config),
        statistics={name: list(counts.tables[name]) for name in STORED if counts.tables.get(name)},
        typed_columns=sorted(counts.typed_columns),
        list_columns=sorted(counts.list_columns),
        score_types=sorted(counts.score_types),
        doubts=list(result.doubts),
        model=result.run.model,
        oldest_day=str(result.run.oldest_day),
        predicate_sha256=predicate_sha256,
        files=dict(sorted(files.items())),
    )
