"""The rules of docs/checks.md in plain Python, a row and a segment at a time, to hold the gate against."""

import math
from dataclasses import dataclass
from fractions import Fraction

SHARES = {
    "recall": ("tp", "fn"),
    "precision": ("tp", "fp"),
    "fpr": ("fp", "tn"),
    "f1": ("tp", "fn fp"),
    "selection_rate": ("tp fp", "fn tn"),
}


class RefusedError(Exception):
    """The run must end in an error that holds this text."""


@dataclass(frozen=True)
class Finding:
    status: str
    reason: str | None
    allowed: bool
    value: float | None
    bounds: tuple


def is_invalid(row):
    return row["prediction"] is None or row["old"] is None or row["weight"] is None or row["weight"] < 0


def measure(rows, metric, wanted, answer="prediction", by_weight=False):
    """A value, or None, and its support."""
    rows = [row for row in rows if not is_invalid(row) and row["weight"] > 0]
    rows = [row for row in rows if row["label"] is not None or (metric == "selection_rate" and not by_weight)]
    if metric == "accuracy":
        part, counted = [row for row in rows if row["label"] == row[answer]], rows
    else:
        cells = {"tp": [], "fp": [], "fn": [], "tn": []}
        for row in rows:
            labelled, predicted = row["label"] == wanted, row[answer] == wanted
            cells[("t" if labelled == predicted else "f") + ("p" if predicted else "n")].append(row)
        part, rest = ([row for name in names.split() for row in cells[name]] for names in SHARES[metric])
        counted = part + rest
    if not counted:
        return None, 0
    value = Fraction(sum(row["weight"] for row in part), sum(row["weight"] for row in counted))
    return 2 * value / (1 + value) if metric == "f1" else value, len(counted)


class Reference:
    """A segment is a sorted tuple of (column, value) pairs."""

    def __init__(self, rows, config, as_of):
        self.rows, self.config, self.as_of = rows, config, as_of
        self.binary = config["task"] == "binary"

    def rows_of(self, segment):
        return [row for row in self.rows if all(row[column] == value for column, value in segment)]

    def segments(self, columns):
        found = {tuple((column, row[column]) for column in sorted(columns)) for row in self.rows}
        return sorted(
            found, key=lambda segment: [(dict(segment)[name] is None, dict(segment)[name]) for name in columns]
        )

    def past_max_invalid(self, segment):
        rows = self.rows_of(segment)
        return bool(rows) and sum(map(is_invalid, rows)) / len(rows) > self.config["max_invalid"]

    def evidence(self, check):
        return self.config["evidence"] | check.get("evidence", {})

    def segmentations(self, check):
        named = check.get("only") or (check["against"] if isinstance(check.get("against"), dict) else None)
        listed = [list(named)] if named else check.get("segments") or [[], *self.config["segments"]]
        return [columns for columns in listed if columns or check.get("against") in (None, "baseline")]

    def absent_required(self, check):
        def covers(other, column):
            return "only" not in other and any(column in columns for columns in self.segmentations(other))

        errors = [other for other in self.config["checks"] if other["severity"] == "error"] or self.config["checks"]
        keeper = [*(other for other in errors if "missing" not in self.evidence(other)["allow"]), errors[0]][0]
        return [
            ((column, value),)
            for column, values in self.config["require"].items()
            if covers(check, column) or (check is keeper and not any(covers(other, column) for other in errors))
            for value in values
            if not self.rows_of([(column, value)])
        ]

    def classes(self, check, segment):
        if self.binary or check["metric"] == "accuracy" or not self.rows_of(segment):
            return [None]
        if "classes" in check:
            return check["classes"]
        if check["metric"] == "selection_rate":
            return {row[column] for row in self.rows for column in ("label", "prediction")} - {None}
        rows = [row for row in self.rows_of(segment) if not is_invalid(row) and row["weight"] > 0]
        rows = [row for row in rows if row["label"] is not None]
        labels = {row["label"] for row in rows} - {None}
        predicted = {row["prediction"] for row in rows}
        return labels | {name for name in predicted if measure(rows, check["metric"], name)[0] is not None} or [None]

    def measure(self, check, segment, name, answer="prediction"):
        if name is None and not self.binary and check["metric"] != "accuracy":
            return None, 0
        return measure(
            self.rows_of(segment),
            check["metric"],
            "1" if self.binary else name,
            answer,
            "weight" in self.config["columns"],
        )

    def extreme(self, check, segments, name):
        """The reference, and whether it has the evidence to be one. Failing that, the best supported stands in."""
        rivals = [(segment, *self.measure(check, segment, name)) for segment in segments]
        rivals = [rival for rival in rivals if None not in dict(rival[0]).values() and len(segments) > 1]
        least, sign = self.evidence(check)["min_support"], 1 if check["against"] == "highest" else -1
        fit = [(s, v, n) for s, v, n in rivals if v is not None and n >= least and not self.past_max_invalid(s)]
        if fit:
            return max(fit, key=lambda rival: (sign * rival[1], rival[2]))[0], True
        return max(rivals, key=lambda rival: rival[2])[0] if rivals else None, False

    def pairs(self, check):
        """For each segment and class covered, its reference segment."""
        against, pairs = check.get("against"), {}
        for columns in self.segmentations(check):
            segments, own, references = self.segments(columns), {}, []
            for segment in [tuple(sorted(check["only"].items()))] if "only" in check else segments:
                for name in self.classes(check, segment):
                    reference, steps_aside = segment if against == "baseline" else (), False
                    if isinstance(against, dict):
                        reference, steps_aside = tuple(sorted(against.items())), True
                    elif against in ("highest", "lowest"):
                        reference, fit = self.extreme(check, segments, name)
                        steps_aside = fit and "only" not in check
                    if steps_aside and reference == segment:
                        references.append((segment, name))
                    else:
                        own[segment, name] = reference
            pairs |= own or dict.fromkeys(references)
        return pairs | {(segment, None): None for segment in self.absent_required(check)}

    def bounds(self, check, segment):
        suffix = next((end for end in ("_ratio", "_difference") if any(key.endswith(end) for key in check)), "")
        matching = (
            override
            for override in check.get("overrides", [])
            if set(override["where"].items()) <= set(segment) and override.get("until", self.as_of) >= self.as_of
        )
        merged = check | next(matching, {})
        return suffix, (merged.get("min" + suffix), merged.get("max" + suffix))

    def judged(self, check, segment, name, reference):
        """The value, and the first reason not to judge it."""
        against = check.get("against")
        classless = name is None and not self.binary and check["metric"] != "accuracy"
        unknown_class = name and not any(name in (row["label"], row["prediction"]) for row in self.rows)
        if not self.rows_of(segment) or unknown_class:
            return None, "missing"
        if classless and against in ("highest", "lowest"):
            reference = segment
        if reference is None:
            return None, "missing"
        value, support = self.measure(check, segment, name)
        if against:
            other, other_support = self.measure(
                check, reference, name, "old" if against == "baseline" else "prediction"
            )
            support = min(support, other_support)
            if value is None or other is None:
                value = None
            elif self.bounds(check, segment)[0] == "_difference":
                value -= other
            else:
                value = value / other if other else math.inf if value else None
        if self.past_max_invalid(segment) or self.past_max_invalid(reference):
            return value, "invalid_rows"
        if value is None:
            return None, "undefined"
        return value, "low_support" if support < self.evidence(check)["min_support"] else None

    def findings(self, check):
        pairs = self.pairs(check)
        results = {pair: self.judged(check, *pair, reference) for pair, reference in pairs.items()}
        any_judged = any(reason is None for _, reason in results.values())
        findings = {}
        for (segment, name), (value, reason) in results.items():
            lower, upper = bounds = self.bounds(check, segment)[1]
            status = "inconclusive"
            if reason is None:
                too_low = lower is not None and value < Fraction(str(lower))
                status = "failed" if too_low or (upper is not None and value > Fraction(str(upper))) else "passed"
            allowed = any_judged and reason in self.evidence(check)["allow"]
            shown = None if value in (None, math.inf) else round(float(value), 9)
            findings[check["name"], segment, name] = Finding(status, reason, allowed, shown, bounds)
        return findings

    def refuse_bad_input(self):
        valid = [row for row in self.rows if not is_invalid(row)]
        if self.past_max_invalid(()):
            raise RefusedError("max_invalid")
        if sum(row["label"] is None for row in valid) / len(self.rows) > self.config["max_unlabeled"]:
            raise RefusedError("max_unlabeled")
        if not any(row["weight"] for row in valid):
            raise RefusedError("nothing to judge")
        for check in self.config["checks"]:
            if isinstance(check.get("against"), dict) and not self.rows_of(check["against"].items()):
                raise RefusedError("the reference segment")

    def run(self):
        self.refuse_bad_input()
        findings, blocking = {}, []
        for check in self.config["checks"]:
            findings |= (own := self.findings(check))
            blocking += own.values() if check["severity"] == "error" else []
        if any(finding.status == "failed" for finding in blocking):
            return "failed", findings
        if any(finding.status == "inconclusive" and not finding.allowed for finding in blocking):
            return "inconclusive", findings
        return "passed" if blocking else "not_gated", findings
