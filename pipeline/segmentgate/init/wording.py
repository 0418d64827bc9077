"""Answers that say a class in more than its name, as a language model's do, and those that say none."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from segmentgate.init.agreement import agree
from segmentgate.init.names import bare

_TAG = re.compile(r"</?[a-z_]+>|```\w*\n")
# Signs such as + - < > may be all that tells two classes apart, so they stay.
_AROUND = re.compile(r"^(?:[\s*_`\"'\u201c\u2018«#(\[{]|[-•>]\s)+|[\s*_`\"'\u201d\u2019».,;:!?。)\]}]+$")
_LONGEST, _PREFIX_WORDS = 200, 5


class Reading(NamedTuple):
    """The class that an answer ends in, and the words before it."""

    name: str
    prefix: str


def _core(text: str) -> str:
    return _AROUND.sub("", text)


class Wordings:
    """Reads answers as these classes."""

    def __init__(self, classes: Iterable[str]) -> None:
        self.by_core: dict[str, set[str]] = {}
        for name in classes:
            self.by_core.setdefault(bare(_core(name)), set()).add(name)
        self.by_core.pop("", None)

    def read(self, answer: str) -> Reading | None:
        if len(answer) > _LONGEST:
            return None
        text = _core(_TAG.sub(" ", answer))
        breaks = [match.end() for match in re.finditer(r"[\s:]+", text)]
        for start in [0, *breaks[:_PREFIX_WORDS]]:
            if names := self.by_core.get(bare(_core(text[start:]))):
                prefix = text[:start].strip().lower()
                return Reading(min(names), prefix) if len(names) == 1 and not self._names_a_class(prefix) else None
        return None

    def _names_a_class(self, prefix: str) -> bool:
        """`refund or billing` is two answers."""
        words = re.findall(r"\w+", prefix)
        runs = (words[start:end] for end in range(len(words) + 1) for start in range(end))
        return any(bare(" ".join(run)) in self.by_core for run in runs)

    def classes(self, answers: pl.Series) -> pl.Series:
        """The class that each seems to say, or null."""
        read = {text: found.name for text in answers.drop_nulls().unique() if (found := self.read(text))}
        return answers.replace_strict(read, default=None, return_dtype=pl.String)

    def confirmed(self, answers: Iterable[str], written: pl.DataFrame) -> dict[str, str]:
        """The class of each of these answers. `written` has the `rows` of each `prediction` and `label`.

        Words before a class may deny it, so the labels must bear them out: `not billing` is left as it is.
        """
        readings = {text: found for text in answers if (found := self.read(text))}
        names = {text: found.name for text, found in readings.items()}
        refuted = set()
        for prefix in {found.prefix for found in readings.values()} - {""}:
            texts = [text for text, found in readings.items() if found.prefix == prefix]
            own = written.filter(pl.col("prediction").is_in(texts)).drop_nulls()
            cells = own.select("rows", first=pl.col("prediction").replace(names), second="label")
            is_heading = ":" in prefix and (cells["first"] == cells["second"]).any()
            if not (is_heading or agree(cells)):
                refuted.add(prefix)
        return {text: name for text, name in names.items() if readings[text].prefix not in refuted}


def is_prose(strays: list[str], classes: list[str]) -> bool:
    """Whether answers that are no class are free text, and not a few classes that the labels happen to lack."""
    worded = [text for text in strays if any(map(str.isalpha, text))]
    longest = max(len(name.split()) for name in classes)
    return len(worded) > len(classes) or any(len(text.split()) > longest + 1 for text in worded)
