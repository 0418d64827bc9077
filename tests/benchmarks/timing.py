"""Running programs in turn, and setting their medians side by side."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from statistics import median

import yaml

from tests.benchmarks.tables import FOLDER, SEGMENTATIONS
from tests.support import ROOT

CHECKS = [{"metric": "recall", "min": 0.5}, {"metric": "precision", "min": 0.2}, {"metric": "f1", "min": 0.3}]
# A child's peak starts from its parent's size, so a small process stands between the benchmark and what it measures.
_LAUNCHER = (
    "import os, subprocess, sys; child = subprocess.Popen(sys.argv[2:]); _, status, usage = os.wait4(child.pid, 0); "
    "open(sys.argv[1], 'w').write(f'{time.perf_counter() - start} {usage.ru_maxrss}'); "
    "sys.exit(os.waitstatus_to_exitcode(status))"
)


@dataclass
class Timing:
    seconds: float
    megabytes: float
    # What a program of programs.py reports: its seconds after the imports, and its result.
    work: float = 0
    result: object = None


def timed(*arguments, codes=(0,), source=ROOT / "pipeline"):
    with tempfile.NamedTemporaryFile("r") as usage:
        launcher = [sys.executable, "-c", "import time; start = time.perf_counter(); " + _LAUNCHER, usage.name]
        done = subprocess.run(
            [*launcher, sys.executable, *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=ROOT,
            check=False,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(source), str(ROOT)])},
        )
        if done.returncode not in codes:
            raise SystemExit(f"{arguments} exited {done.returncode}:\n{done.stderr}")
        seconds, peak = map(float, usage.read().split())
    return Timing(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)), done.stdout


def program(name, path, segmentations=SEGMENTATIONS, source=ROOT / "pipeline"):
    def run():
        timing, printed = timed("-m", "tests.benchmarks.programs", name, path, json.dumps(segmentations), source=source)
        timing.work, timing.result = json.loads(printed.splitlines()[-1])
        return timing

    return run


def command(path, *arguments, codes=(0, 1, 3), source=ROOT / "pipeline", **config):
    def run():
        settings = {"input": str(path), "output": "output", "segments": SEGMENTATIONS[1:], "checks": CHECKS} | config
        (FOLDER / "config.yaml").write_text(yaml.safe_dump(settings))
        words = *(arguments or ["run"]), "-c", FOLDER / "config.yaml"
        return timed("-m", "segmentgate", *words, codes=codes, source=source)[0]

    return run


def bare_import():
    """Without PySpark and SQLAlchemy, as after a plain install. That makes our ratios harder."""
    script = FOLDER / "bare_import.py"
    hidden = dict.fromkeys(["pyspark", "sqlalchemy"])
    script.write_text(f"import sys\nsys.modules.update({hidden})\nimport great_expectations\n")
    return timed(script)[0]


def in_turn(*runs, rounds):
    """Each program's medians, over rounds in which they take turns."""
    timings = zip(*([run() for run in runs] for _ in range(rounds)), strict=True)
    return [
        Timing(
            *(median(getattr(each, name) for each in own) for name in ("seconds", "megabytes", "work")), own[0].result
        )
        for own in timings
    ]


def row(work, ours, theirs, target, unit="s", at_least=False):
    """A line of a Markdown table. With `at_least`, the ratio is the peer's figure over ours."""
    ratio = theirs / ours if at_least else ours / theirs
    met = "" if target is None else "met" if (ratio >= target if at_least else ratio <= target) else "MISSED"
    goal = "" if target is None else f"{'≥' if at_least else '≤'} {target:g}"
    figures = (f"{figure:,.{2 if unit == 's' else 0}f} {unit}" for figure in (ours, theirs))
    print(f"| {work} | {' | '.join(figures)} | {ratio:.2f} | {goal} | {met} |", flush=True)
