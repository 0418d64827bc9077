"""What a finished result attests."""

from typing import Any

from segmentgate.config.model import sha256
from segmentgate.config.policy import policy_of
from segmentgate.gate.assessment import Assessment
from segmentgate.reports.document import about_run


def predicate_of(result: Assessment) -> dict[str, Any]:
    run, config = result.run, result.config
    about, policy = about_run(result), policy_of(config)
    rivals = max((config.evidence_for(check).rivals for check in config.checks), default=1)
    return {
        "verdict": result.verdict,
        "summary": result.summary,
        "model": vars(run.model) if run.model else None,
        "run": {key: about[key] for key in ("id", "started_at", "as_of", "tags", "version", "judged_runs")},
        # Judging old counts again does not make them new.
        "oldest": {
            "counted_at": min(origin.started_at for origin in result.origins),
            "as_of": str(run.oldest_day),
        },
        "candidate": run.is_candidate,
        "intervals": {"candidates": rivals, "level": round(1 - (1 - config.evidence.confidence) / rivals, 12)},
        **{key: files for key, files in about.items() if key.endswith("inputs")},
        "policy_sha256": sha256(policy),
        "policy": policy,
    }
