"""Which values are classes, which are missing, and which spellings belong together. All rows are read for this."""

import re
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from segmentgate.config.load import Settings
from segmentgate.config.writing import as_yaml
from segmentgate.counting.engines import count
from segmentgate.errors import InputError
from segmentgate.init.agreement import agree, are_whole, best_match, in_order
from segmentgate.init.draft import ConfigDraft, QuestionError, recode_flag
from segmentgate.init.names import bare, usual_positive
from segmentgate.init.shapes import refuse_repeated_header
from segmentgate.init.wording import Wordings, is_prose
from segmentgate.phrases import plural, quoted
from segmentgate.plan.answers import OTHER_ANSWERS
from segmentgate.plan.counting import count_spec
from segmentgate.rows.limits import MAX_CLASSES, ManyClassesError, refuse_many_classes

MISSING = re.compile(r"n/?a|#n/a|<na>|nan|nat|null|none|nil|\\n|\?|-|missing|-100|-99+")
_ROLES = ("label", "prediction")
# Predictions of classes that no label has are rare classes up to this share, and beyond it another spelling.
_RARE = 0.05


@dataclass(frozen=True)
class _Answers:
    """The rows of each label and prediction as the table spells them, read through the draft's `recode`."""

    draft: ConfigDraft
    written: pl.DataFrame

    def spellings(self, role: str) -> list[str]:
        texts = self.written.select(self.draft.recoded(role, pl.col(role)).alias(role))[role]
        return texts.drop_nulls().unique().sort().to_list()

    def classes(self, role: str) -> dict[str, str]:
        """Each key, with its first spelling."""
        texts = self.spellings(role)[::-1]
        return dict(sorted(dict(zip(self.draft.keys(texts), texts, strict=True)).items()))

    def unsettled(self, role: str) -> dict[str, str]:
        recoding = self.draft.recoding(role)
        return {key: text for key, text in self.classes(role).items() if key not in {*recoding, *recoding.values()}}

    @property
    def cells(self) -> pl.DataFrame:
        first, second = (self.draft.keyed(self.draft.recoded(role, pl.col(role))) for role in reversed(_ROLES))
        return self.written.select("rows", first=first, second=second).drop_nulls()


def settle_classes(draft: ConfigDraft) -> dict[str, int]:
    """Each class, with the rows that have it as their label."""
    answers = _Answers(draft, count_answers(draft, draft.roles["label"], draft.roles.get("prediction")))
    refuse_repeated_header({draft.roles[role]: answers.written[role] for role in _ROLES if role in draft.roles})
    _settle_case(answers)
    answers = _without_strays(answers, is_worded=_read_wordings(answers))
    _settle_missing(answers)
    _join_variants(answers)
    if not answers.classes("label") or ("prediction" in draft.roles and not answers.classes("prediction")):
        raise _nothing_shared(answers)
    _align(answers)
    _point_out_chance(answers)
    labels = answers.written.group_by(key=draft.keyed(draft.recoded("label", pl.col("label")))).agg(pl.sum("rows"))
    rows = dict(labels.rows())
    spelled = answers.classes("prediction") | answers.classes("label")
    return {spelled[key]: rows.get(key, 0) for key in in_order(list(spelled))}


def count_answers(draft: ConfigDraft, label: str, prediction: str | None = None) -> pl.DataFrame:
    """The `rows` of each `label` and `prediction`, as written."""
    bare_config = Settings.from_mapping({key: draft.values[key] for key in ("input", "csv") if key in draft.values})
    config = bare_config.validated()
    # Copied, not validated: where there is no prediction, the label stands in for it.
    columns = config.columns.model_copy(update={"label": label, "prediction": prediction or label})
    spec = count_spec(config.model_copy(update={"columns": columns}), date.today(), scores=False)
    try:
        counted = count(spec)
    except ManyClassesError:  # Only free text pays for the further pass.
        counted = count(replace(spec, named_answers=MAX_CLASSES))
    cells = counted.counts.cells[()].select(*_ROLES, "rows")
    refuse_many_classes(cells["label"], label)
    return cells if prediction else cells.with_columns(prediction=pl.lit(None, pl.String))


def _read_wordings(answers: _Answers) -> bool:
    """`Billing.`, `**billing**` and `Category: billing`. Returns whether there are any. A tool's codes are none."""
    draft, labels = answers.draft, answers.classes("label")
    strays = {key: text for key, text in answers.unsettled("prediction").items() if key not in labels}
    truth = draft.keyed(draft.recoded("label", pl.col("label"))).replace(labels)
    answer = draft.keyed(pl.col("prediction")).replace(strays)
    written = answers.written.select("rows", label=truth, prediction=answer)
    classes = [text for key, text in labels.items() if not MISSING.fullmatch(key)]
    entries = Wordings(classes).confirmed(strays.values(), written)
    predictions = answers.classes("prediction")
    is_tools = len(set(map(bare, predictions))) == len(predictions) <= len(labels)
    if not entries or (is_tools and all(bare(text) == bare(name) for text, name in entries.items())):
        return False
    draft.recode("prediction", dict(sorted(entries.items(), key=lambda entry: entry[::-1])))
    draft.guesses.append(
        f"`recode` reads {plural(len(entries), 'answer')} as a class, less punctuation, markup or a prefix: "
        f"{quoted(entries, 3)}."
    )
    if len(classes) > 2:  # Such a model will say other things tomorrow.
        _count_others_wrong(draft)
    return True


def _count_others_wrong(draft: ConfigDraft) -> None:
    if "positive" not in draft.values and draft.values.setdefault("task", "multiclass") == "multiclass":
        draft.values["other_answers"] = "wrong"


def _without_strays(answers: _Answers, *, is_worded: bool) -> _Answers:
    """Free text is a miss. Even an `N/A` among it is no missing value, which would leave the miss out."""
    draft, labels, predictions = answers.draft, answers.classes("label"), answers.classes("prediction")
    known = set(map(bare, labels))
    strays = {key: text for key, text in predictions.items() if bare(key) not in known}
    if not strays or len(strays) == len(predictions):
        return answers
    if is_worded or OTHER_ANSWERS in strays or is_prose(list(strays.values()), list(labels.values())):
        _count_others_wrong(draft)
    if "other_answers" not in draft.values:
        return answers
    is_stray = draft.keyed(draft.recoded("prediction", pl.col("prediction"))).is_in(list(strays))
    rows = answers.written.filter(is_stray).group_by("prediction").agg(pl.sum("rows"))
    named = rows.filter(pl.col("prediction") != OTHER_ANSWERS).sort(-pl.col("rows"), "prediction")["prediction"]
    examples = f", such as {quoted(named.head(2))}" if len(named) else ""
    draft.guesses.append(
        f"An answer that is no class is a miss, as in {plural(int(rows['rows'].sum()), 'row')}{examples}."
    )
    return _Answers(
        draft, answers.written.with_columns(pl.when(is_stray).then(None).otherwise("prediction").alias("prediction"))
    )


def _settle_case(answers: _Answers) -> None:
    draft = answers.draft

    def twins(role: str) -> list[str]:
        texts = pl.Series(answers.spellings(role), dtype=pl.String)
        lowered = texts.str.to_lowercase()
        return texts.filter(lowered.is_duplicated() & ~lowered.is_in(["true", "false"])).to_list()

    if draft.values.get("case_sensitive") or not (labels := twins("label")):
        return
    merged: dict[str, str | None] = {text.lower(): text for text in labels}
    merging = {str(text): text for text in merged.values()}
    if not twins("prediction") and len(answers.classes("label")) == 2 and len(merged) == 2:
        draft.recode("label", merging)
        draft.guesses.append(f"The labels {quoted(labels)} are two classes, whatever their letter case.")
        return
    cells = answers.written.select("rows", first="prediction", second="label")
    within = (cells.filter(pl.all_horizontal(pl.col("first", "second").str.to_lowercase() == key)) for key in merged)
    if not all(map(agree, within)):
        raise QuestionError(
            f"the labels {quoted(labels)} differ only in letter case.",
            ("each is a class", ["--case-sensitive"]),
            ("case means nothing", recode_flag("label", merging)),
        )
    draft.values["case_sensitive"] = True
    draft.guesses.append(f"The model tells {quoted(labels)} apart, so letter case counts.")


def _settle_missing(answers: _Answers) -> None:
    draft = answers.draft
    found = {role: answers.classes(role) for role in _ROLES}
    plain = {key: text for role in _ROLES for key, text in found[role].items() if not MISSING.fullmatch(bare(key))}
    for role, other in (_ROLES, _ROLES[::-1]):
        for key, text in answers.unsettled(role).items():
            # -1 beside one other class is a class, and so is one that both columns have.
            spare_minus_one = key == "-1" and key not in found[other] and len(plain.keys() & found[role].keys()) > 2
            if key in plain and not spare_minus_one:
                continue
            if spare_minus_one or _may_be_class(text, list(plain.values()), in_both=key in found[other]):
                section = "both" if key in found[other] else role
                raise QuestionError(
                    f"cannot tell whether {quoted([text])} in column {quoted([draft.roles[role]])} is a class.",
                    ("it is a missing value", recode_flag(section, {text: None})),
                    ("it is a class", recode_flag(section, {text: text})),
                )
            draft.recode(role, {text: None})
            draft.guesses.append(f"{quoted([text])} in column {quoted([draft.roles[role]])} is a missing value.")
    draft.accept_classes(
        text for role in _ROLES for key, text in answers.classes(role).items() if MISSING.fullmatch(key)
    )


def _may_be_class(text: str, classes: list[str], *, in_both: bool) -> bool:
    """`NA` is no number and no answer to yes or no, but beside `EU` it may be North America."""
    keys = [bare(name) for name in classes]
    if all(key.lstrip("-").replace(".", "", 1).isdecimal() or key in ("yes", "no") for key in keys):
        return in_both and text.startswith("-") and len(keys) < 2
    return in_both or text.lower() in ("none", "nil", "missing", "-") or all(name.isupper() for name in classes)


def _join_variants(answers: _Answers) -> None:
    """Spellings that differ only by a tool's decoration, unless the model answers both."""
    labels, predictions = (answers.classes(role) for role in _ROLES)
    spellings: dict[str, dict[str, str]] = {}
    for key, text in (labels | predictions).items():
        spellings.setdefault(bare(key), {})[key] = text
    for variants in spellings.values():
        if len(variants) < 2 or len(variants.keys() & predictions.keys()) > 1:
            continue
        if answers.draft.values.get("case_sensitive") and len({key.lower() for key in variants}) < len(variants):
            continue
        name = min(variants.values(), key=len)
        for role in _ROLES:
            own = answers.unsettled(role)
            if entries := [text for key, text in variants.items() if key in own and text != name]:
                answers.draft.recode(role, dict.fromkeys(entries, name))
        answers.draft.guesses.append(f"{quoted(variants.values())} are one class.")


def _align(answers: _Answers) -> None:
    """Predictions in another code than the labels. The pairing that scores best is never taken for that alone."""
    draft, cells = answers.draft, answers.cells
    labels, predictions = (answers.classes(role) for role in _ROLES)
    stray = [key for key in answers.unsettled("prediction") if key not in labels]
    if not stray or labels.keys() <= predictions.keys() or len(labels | predictions) == 2 == len(labels) + 1:
        return
    share = float(cells.filter(pl.col("first").is_in(stray))["rows"].sum()) / max(float(cells["rows"].sum()), 1)
    if len(labels) > 2 and share < _RARE and agree(cells):
        return
    if len(predictions) > len(labels) or any(re.fullmatch(r"-?\d*\.\d+", key) for key in stray):
        if labels.keys() & predictions.keys():
            return
        raise _nothing_shared(answers)
    usual = _usual_pairing(list(predictions), list(labels))
    best = best_match(cells, in_order(list(predictions)), in_order(list(labels)))

    def spelled(pairing: dict[str, str]) -> dict[str, str | None]:
        return {predictions[key]: labels[meant] for key, meant in pairing.items()}

    overlapping = any(key in labels and key != meant for key, meant in best.items())
    if best == usual and agree(cells, best) and not overlapping:
        entries = {text: meant for text, meant in spelled(best).items() if text != meant}
        draft.recode("prediction", entries)
        draft.guesses.append(f"The predictions spell the classes in another way: {as_yaml(entries)}.")
        return
    pairings = [best, *([usual] if usual and usual != best else [])]
    if len(pairings) == 1 and len(labels) == 2:
        other = dict(zip(labels, reversed(labels), strict=True))
        pairings.append({key: other[meant] for key, meant in best.items()})
    if labels.keys() & predictions.keys() and len(labels) > 2:
        pairings.append({key: key for key in predictions})
        labels = predictions | labels
    raise QuestionError(
        f"the labels are {quoted(labels.values())} and the predictions {quoted(predictions.values())}. "
        "Which stands for which? Most rows agree under the first reading.",
        *((_in_words(spelled(each)), recode_flag("prediction", spelled(each))) for each in pairings),
    )


def _point_out_chance(answers: _Answers) -> None:
    """Floors under today's values would let such a model pass."""
    if "prediction" in answers.draft.roles and not agree(answers.cells):
        answers.draft.guesses.append(
            "The predictions do not agree with the labels beyond chance. Check both columns, and their classes."
        )


def _usual_pairing(predictions: list[str], labels: list[str]) -> dict[str, str] | None:
    """Yes with 1, or else numbers with the classes in order."""
    if len(predictions) != len(labels):
        return None
    positives = usual_positive(predictions), usual_positive(labels)
    if len(labels) == 2 and all(positives):
        firsts, seconds = (sorted(side, key=positives.__contains__) for side in (predictions, labels))
        return dict(zip(firsts, seconds, strict=True))
    if are_whole(predictions) or are_whole(labels):
        return dict(zip(in_order(predictions), in_order(labels), strict=True))
    return None


def _in_words(entries: dict[str, str | None]) -> str:
    pairs = [f"{quoted([value])} means {quoted([meant])}" for value, meant in entries.items()]
    return " and ".join(pairs[:2]) + (", and so on" if len(pairs) > 2 else "")


def _nothing_shared(answers: _Answers) -> InputError:
    held = (
        f"column {quoted([answers.draft.roles[role]])} holds {quoted(answers.spellings(role)) or 'nothing'}"
        for role in _ROLES
        if role in answers.draft.roles
    )
    return InputError(
        f"{' and '.join(held)}, so no prediction is right. Name other columns with --label and --prediction, "
        "or say what each value stands for with --recode."
    )
