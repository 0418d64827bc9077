"""The folders of `compare`'s candidates, inside its output folder."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from segmentgate.errors import InputError
from segmentgate.phrases import quoted
from segmentgate.store.folder import ALL_FILES, OutputFolder

# By this file a later comparison knows the folder for a candidate's, whatever became of compare.json.
_MARK = ".segmentgate-candidate"
_MAX_BYTES = 200
# What leads elsewhere, hides a folder, or is refused on some system. A device's name has its first letter matched.
_UNSAFE = re.compile(
    r"""[%/\\:*?"<>|\x00-\x1f\x7f\ud800-\udfff]|^[. ]|[. ]\Z|^(?=(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|\Z)).""",
    re.IGNORECASE,
)
_TAKEN = {name.partition("/")[0] for name in ALL_FILES}
_WITHDRAWN = "a later `compare` began in the folder above, and has not judged this candidate."


def folder_name(name: str) -> str:
    """The candidate's own, with %2F for a slash, and so on."""
    safe = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
    if safe.casefold() in _TAKEN:
        safe = f"%{ord(safe[0]):02X}{safe[1:]}"
    if len(safe.encode()) > _MAX_BYTES:
        raise InputError(f"the candidate {quoted([name])} has too long a name for a folder. Rename its column or file.")
    return safe


@dataclass(frozen=True)
class CandidateFolders:
    parent: OutputFolder

    def of(self, name: str) -> OutputFolder:
        path = self.parent.path / folder_name(name)
        if path.is_symlink():
            raise InputError(f"{path} is a link, which could lead outside the output folder. Remove it, or use -o.")
        return OutputFolder(path)

    def marked(self) -> list[OutputFolder]:
        """Those that earlier comparisons wrote."""
        paths = sorted(mark.parent for mark in self.parent.path.glob(f"*/{_MARK}"))
        return [OutputFolder(path) for path in paths if not path.is_symlink()]


def mark(folder: OutputFolder) -> None:
    folder.files.write(_MARK, lambda file: None)


def withdraw(folders: Iterable[OutputFolder]) -> None:
    """As after any error: the finished run moves to `.earlier`, and report.json says why."""
    for folder in folders:
        with suppress(InputError), folder.claimed():
            raise InputError(_WITHDRAWN)
