"""What `sample` says, as sentences and as JSON."""

import json
from typing import Any

import polars as pl

from segmentgate.labelling.choice import Choice
from segmentgate.phrases import plural, printable, quoted, spaced
from segmentgate.versions import FORMAT_VERSION

_SHOWN = 8
_BASES = {
    "labels": "Going by the labels so far",
    "scores": "If the scores are true probabilities",
    "bounds": "If the model makes half the errors that the bounds allow",
}
# What a spreadsheet turns into another number: a leading zero or plus, over 11 digits, or an exponent.
_FRAGILE = r"^(-?0\d+|-?\d{12,}|\d+[eE]\d+|-?\d+\.\d*0)$"


def sample_document(choice: Choice, file: str | None, snippet: str) -> dict[str, Any]:
    forecast = choice.forecast
    findings = forecast.findings.drop("name").to_dicts() if forecast else []
    return {
        "format_version": FORMAT_VERSION,
        "file": file,
        "rows": {
            "chosen": choice.rows.height,
            "unlabeled": choice.free,
            "labelled": choice.labelled,
            "blank": choice.blank,
        },
        "strata": choice.strata,
        "snippet": snippet,
        "basis": choice.basis,
        "findings": [finding | {"segment": json.loads(finding["segment"])} for finding in findings],
        "more_rows": forecast and forecast.more_rows,
        "notices": sample_notices(choice, is_csv=bool(file and file.lower().endswith(".csv"))),
    }


def sample_headline(choice: Choice, file: str) -> str:
    strata = "1 stratum" if choice.strata == 1 else f"{choice.strata:,} strata"
    return f"Wrote {choice.rows.height:,} of {plural(choice.free, 'unlabeled row')} to {file}, drawn within {strata}."


def forecast_lines(choice: Choice) -> list[str]:
    if not (forecast := choice.forecast):
        return ["There is no finding to foresee, so the labels were shared among the segments for their accuracy."]
    findings = forecast.findings
    settled, left = findings.filter("settled"), findings.filter(~pl.col("settled"))
    lines = [f"{_BASES[choice.basis]}, they should settle {settled.height:,} of {plural(findings.height, 'finding')}."]
    lines += _listed(settled) if left.height else []
    if left.height:
        lines += ["Left open:", *_listed(left)]
    if forecast.more_rows:
        rest = f"{left.height - forecast.beyond_labels:,} of those" if forecast.beyond_labels else "the rest"
        lines.append(f"About {plural(forecast.more_rows, 'more label')} would settle {rest}.")
    if forecast.beyond_labels:
        lines.append(
            f"Even with every label, {forecast.beyond_labels:,} would stay open: too few rows, or too near a bound."
        )
    return lines


def _listed(findings: pl.DataFrame) -> list[str]:
    lines = []
    names = pl.concat_str("name", pl.lit("class ") + pl.col("class"), separator=", ", ignore_nulls=True)
    for check, own in findings.group_by("check", maintain_order=True).agg(names).rows():
        more = f"; and {len(own) - _SHOWN:,} more" if len(own) > _SHOWN else ""
        lines.append(printable(f"- {check}: {'; '.join(spaced(printable(name, 80)) for name in own[:_SHOWN])}{more}"))
    return lines


def sample_notices(choice: Choice, *, is_csv: bool) -> list[str]:
    notices = []
    if choice.assumes_random:
        notices.append(
            f"The keys take the {plural(choice.labelled, 'label')} so far for a random sample within the strata. If "
            "something else chose those rows, such as a queue, name its column in `sampled_by` and sample again."
        )
    if choice.blank:
        notices.append(f"{plural(choice.blank, 'row')} chosen before and still blank could be errors. Label those too.")
    fragile = [name for name in choice.ids if choice.rows[name].cast(pl.String).str.contains(_FRAGILE).any()]
    if is_csv and fragile:
        notices.append(
            f"A spreadsheet would round the long ids in {quoted(fragile)}, or drop their leading zeros. "
            "Import that column as text, rather than opening the file."
        )
    return notices
