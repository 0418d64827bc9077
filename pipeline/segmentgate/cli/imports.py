"""What Great Expectations (GX) forces on the command. Its import is most of a plain run, so that is trimmed and hidden.

GX has no setting for any of this, so these use what Python documents: a None in `sys.modules` stops an import, and
`LazyLoader` puts one off. Only the command does so: in a program that calls `evaluate`, the imports are that program's
own. Nor is anything trimmed beside a team's project, whose data sources, plugins and actions may use any library.
"""

import sys
import threading
from contextlib import suppress
from importlib import import_module, util


def skip_optional_imports(*, spark: bool = False, mlflow: bool = False) -> None:
    """GX imports whichever of these are installed, for data sources and expectations that we never use.

    PySpark and SQLAlchemy are each an eighth of its import, and `scipy.stats` is a fifth.
    """
    for name, is_needed in {"pyspark": spark, "sqlalchemy": mlflow}.items():
        if not is_needed:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    _load_on_first_use("scipy", "stats")


def _load_on_first_use(package: str, name: str) -> None:
    """The standard library's lazy import."""
    if f"{package}.{name}" not in sys.modules and (spec := util.find_spec(f"{package}.{name}")) and spec.loader:
        spec.loader = util.LazyLoader(spec.loader)
        module = sys.modules[spec.name] = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(import_module(package), name, module)


def load_in_background() -> None:
    from segmentgate.gate.expectations import load

    def load_quietly() -> None:
        with suppress(Exception):  # The import is tried again where it is needed, and fails there.
            load()

    threading.Thread(target=load_quietly).start()
