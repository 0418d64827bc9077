"""What a page was made from: the rows, the inputs and the resolved config."""

from dataclasses import dataclass
from typing import Any

import yaml

from segmentgate.gate.account import Rows
from segmentgate.gate.assessment import Assessment
from segmentgate.reports.document import about_run

_INPUTS = 50
_CONFIG_CHARACTERS = 60_000


@dataclass(frozen=True)
class Record:
    rows: Rows
    labelled: bool
    inputs: list[dict[str, Any]]
    more_inputs: int
    judged_runs: list[str]
    config_lines: list[str]
    config_cut: bool
    config_sha256: str


def record(result: Assessment) -> Record:
    about = about_run(result)
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    config = yaml.dump(about["config"], Dumper=dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)
    own = about["inputs"][:_INPUTS]
    second = {name: about.get(f"{name}_inputs", []) for name in ("labels", "baseline")}
    listed = [file | {"table": None} for file in own]
    listed += [file | {"table": name.title()} for name, files in second.items() for file in files[:_INPUTS]]
    return Record(
        rows=result.rows,
        labelled=result.config.labelled,
        inputs=listed,
        more_inputs=sum(map(len, (about["inputs"], *second.values()))) - len(listed),
        judged_runs=about["judged_runs"],
        config_lines=config[:_CONFIG_CHARACTERS].rstrip().split("\n"),
        config_cut=len(config) > _CONFIG_CHARACTERS,
        config_sha256=about["config_sha256"],
    )
