"""Decide whether a classifier is good enough for every segment it serves."""

from importlib import import_module
from typing import TYPE_CHECKING

from segmentgate.errors import GateError, InputError
from segmentgate.versions import VERSION

if TYPE_CHECKING:
    from segmentgate.api import Comparison, Result, Sample, compare, evaluate, sample
    from segmentgate.config.model import Config

__all__ = ["Comparison", "Config", "GateError", "InputError", "Result", "Sample", "compare", "evaluate", "sample"]
__version__ = VERSION

# Loaded on first use, so that `segmentgate --help` does not wait for Polars.
_HOMES = {
    "Sample": "api",
    "sample": "api",
    "Comparison": "api",
    "compare": "api",
    "Config": "config.model",
    "Result": "api",
    "evaluate": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
