"""Write the parts of the docs that come from the code. `make docs` runs this.

In a page, the lines between `<!-- generated: NAME -->` and `<!-- end -->` are replaced by the table of that name.
"""

import json
import re
from collections import Counter

import typer

from segmentgate.cli.main import app
from segmentgate.config.checks import Check, Evidence, OperatingPoint, Override
from segmentgate.config.document import MAX_BYTES, MAX_CHARACTERS, MAX_VALUES
from segmentgate.config.load import MAX_CHECKS
from segmentgate.config.model import Config, Costs
from segmentgate.config.monitor import Monitor
from segmentgate.config.outputs import Recode, SegmentThresholds
from segmentgate.config.schema import config_schema
from segmentgate.config.shaping import ColumnNames, Csv, Derived, Window
from segmentgate.config.tables import Baseline, Labels
from segmentgate.counting.counts import MAX_BUCKET_CELLS, MAX_CELLS, MAX_PAIRS, MAX_SEGMENTS
from segmentgate.gate.limits import MAX_FINDINGS
from segmentgate.metrics.methods import Average, Cost, Mean, Share
from segmentgate.metrics.registry import METRICS
from segmentgate.phrases import number_text
from segmentgate.rows.limits import MAX_CLASSES
from segmentgate.rows.selected_rows import MAX_ROWS
from tests.support import ROOT

DOCS = ROOT / "docs"
MARKED = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
SECTIONS = {
    "columns": ColumnNames,
    "labels": Labels,
    "recode": Recode,
    "score_threshold": SegmentThresholds,
    "baseline": Baseline,
    "monitor": Monitor,
    "derive.NAME": Derived,
    "window": Window,
    "csv": Csv,
    "costs": Costs,
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def default(field):
    if field.is_required():
        return "required"
    if isinstance(field.default, bool):
        return f"`{str(field.default).lower()}`"
    if isinstance(field.default, str):
        return f"`{field.default}`"
    return f"`{number_text(field.default)}`" if isinstance(field.default, int | float) else ""


def keys(model, prefix=""):
    """A row for each key, the required ones first."""
    model.model_rebuild()
    fields = sorted(model.model_fields.items(), key=lambda item: not item[1].is_required())
    return [[f"`{prefix}{name}`", default(field), " ".join(field.description.split())] for name, field in fields]


def support(metric):
    if metric.is_expected:
        return "see [before the labels arrive](before-labels.md)"
    if isinstance(metric.binary, Share):
        cells = [*metric.binary.part, *metric.binary.rest]
        return "all rows" if len(cells) == 4 else " + ".join(cells)
    if getattr(metric.binary, "per_positive", False):
        return "tp + fn"
    if isinstance(metric.multilabel, Average):
        rows = f"rows with a class in the {' or the '.join(metric.multilabel.rests_on)}"
        return f"all rows; multilabel: {rows}" if metric.multiclass else rows
    if metric.binary is None or isinstance(metric.binary, Cost | Mean):
        return "all rows"
    return "the rarer label" + ("; multiclass: all rows" if metric.multiclass and not metric.per_class else "")


def tasks(metric):
    if metric.needs_scores:
        named = ["binary"] * bool(metric.binary)
        named += ["each class" if metric.per_class else "multiclass"] * bool(metric.multiclass)
        return f"{'; '.join(named)}, with scores"
    if metric.per_class:
        return "binary; each class"
    if metric.needs_costs:
        return "binary, with `costs`"
    return ", ".join(task for task in ("binary", "multiclass", "multilabel") if metric.method(task))


def metric_row(metric):
    better = {True: "higher", False: "lower", None: ""}[metric.higher_is_better]
    return [
        f"`{metric.name}`",
        metric.meaning,
        tasks(metric),
        f"{metric.lowest:g} to {metric.highest:g}".replace("to inf", "up"),
        better,
        support(metric),
    ]


def flags(command):
    """Each flag's usage and meaning, in the order of `--help`."""
    options = [each for each in command.params if each.param_type_name == "option" and not each.hidden]
    return [
        (f"{'/'.join(each.opts + each.secondary_opts)} {each.metavar or ''}".strip(), each.help) for each in options
    ]


def shared_flags(commands):
    takers = Counter(flag for command in commands.values() for flag in flags(command))
    return [flag for flag in flags(commands["run"]) if takers[flag] > 1]


def command_rows(commands):
    shared = shared_flags(commands)
    for name, command in commands.items():
        own = [f"`{usage.split()[0]}`" for usage, meaning in flags(command) if (usage, meaning) not in shared]
        yield [f"`{name}`", " ".join(command.help.split("\n\n")[0].split()), ", ".join(own)]


def tables():
    commands = typer.main.get_command(app).commands
    header = ["key", "default", "meaning"]
    limits = {
        "bytes in a config or policy file": MAX_BYTES,
        "keys and values in it, with its aliases written out": MAX_VALUES,
        "characters in it, likewise": MAX_CHARACTERS,
        "checks": MAX_CHECKS,
        "data checks": MAX_CHECKS,
        "rows kept, with `data_checks`": MAX_ROWS,
        "classes": MAX_CLASSES,
        "segments": MAX_SEGMENTS,
        "pairs of a segment and a class": MAX_PAIRS,
        "findings": MAX_FINDINGS,
        "non-empty cells of all the segments' confusion matrices": MAX_CELLS,
        "those cells by bucket, with `columns.cluster`": MAX_BUCKET_CELLS,
    }
    return {
        "commands": table(["command", "what it does", "its own flags"], command_rows(commands)),
        "flags": table(["flag", "meaning"], [[f"`{usage}`", meaning] for usage, meaning in shared_flags(commands)]),
        "top-level keys": table(header, keys(Config)),
        "section keys": table(header, [row for name, model in SECTIONS.items() for row in keys(model, f"{name}.")]),
        "check keys": table(header, keys(Check)),
        "at keys": table(header, keys(OperatingPoint)),
        "override keys": table(header, [row for row in keys(Override) if not row[0].startswith(("`min", "`max"))]),
        "evidence keys": table(header, keys(Evidence)),
        "limits": table(["what", "at most"], [[what, f"{most:,}"] for what, most in limits.items()]),
        "metrics": table(
            ["metric", "meaning", "task", "range", "better", "support"], map(metric_row, METRICS.values())
        ),
    }


def generated():
    """Each file that has generated parts, and what it should hold."""
    by_name = tables()
    pages = {page: page.read_text(encoding="utf-8") for page in sorted(DOCS.glob("*.md"))}
    files = {
        page: MARKED.sub(lambda found: found[1] + by_name[found[2]] + found[3], text)
        for page, text in pages.items()
        if MARKED.search(text)
    }
    return files | {DOCS / "config.schema.json": json.dumps(config_schema(), indent=2) + "\n"}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content, encoding="utf-8")
