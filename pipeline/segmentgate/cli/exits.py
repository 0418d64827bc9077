"""Exit codes, and the one place that turns an exception into one."""

import os
import re

from segmentgate.errors import InputError, RowError, StoreError

BY_VERDICT = {"passed": 0, "not_gated": 0, "failed": 1, "inconclusive": 3}
BAD_INPUT, FAULT, INTERRUPTED = 2, 4, 130
DEBUG = "SEGMENTGATE_DEBUG"


def code_for(error: BaseException) -> int:
    if isinstance(error, InputError):
        return BAD_INPUT
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else FAULT


def shortened(text: str) -> str:
    """With paths inside the working folder made relative to it."""
    try:
        here = os.path.join(os.getcwd(), "")
    except OSError:  # The working folder is gone.
        return text
    return text if here == os.sep else re.sub(rf"""(?<![^\s("']){re.escape(here)}""", "", text)


def explain(error: BaseException) -> str:
    """In words that may be stored."""
    if isinstance(error, RowError):
        return shortened(error.message)
    if isinstance(error, InputError):
        return shortened(str(error))
    if isinstance(error, StoreError):
        return f"{error}. Run it again."
    if isinstance(error, KeyboardInterrupt):
        return "interrupted before a verdict was reached."
    cause = str(error).strip().partition("\n")[0][:500]
    if isinstance(error, OSError | MemoryError) or "os error" in cause:
        return f"{cause or 'out of memory'}. Check the disk space, memory, permissions and connections, then run again."
    return f"segmentgate failed ({type(error).__name__}: {cause}). Set {DEBUG}=1 to see where, and please report it."
