"""A team's own Great Expectations (GX) project, which gains a result and its page, and nothing else."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from segmentgate.config.gx import Gx
from segmentgate.errors import InputError
from segmentgate.gate.assessment import Assessment
from segmentgate.gate.expectations import SUITE_NAME, alone_in_gx
from segmentgate.integrations.gx_result import ASSET_NAME, project_result
from segmentgate.phrases import printable, quoted, suggestion

_SETTINGS = "great_expectations.yml"
_UPDATE_DOCS = "update_data_docs"


class ActionError(Exception):
    """The result is stored, but not everybody has heard of it."""


@dataclass(frozen=True)
class GxProject:
    context: Any
    # The team's name and actions, without its validations.
    checkpoint: Any

    @classmethod
    def open(cls, named: Gx, place: str) -> "GxProject":
        folder = _folder(Path(named.project), place)
        with _in_project() as gx, redirect_stdout(sys.stderr), _logged():
            with _refused(f"{place}: Great Expectations cannot open the project {printable(str(folder), 300)}"):
                context = gx.get_context(mode="file", context_root_dir=folder)
            if named.checkpoint is None:
                return cls(context, gx.Checkpoint(name=SUITE_NAME, validation_definitions=[]))
            return cls(context, _checkpoint(gx, context, named.checkpoint, place))

    def receive(self, result: Assessment) -> None:
        """Store the result, then run each action once, whatever became of the others."""
        with _in_project(self.context) as gx:
            from great_expectations.checkpoint import ActionContext

            outcome = self._stored(gx, result)
            earlier, failures = ActionContext(), []
            for action in self._actions(gx):
                if cause := _failure_of(action, outcome, earlier):
                    failures.append(f"the action {quoted([action.name])}: {cause}")
        if failures:
            raise ActionError("; ".join(failures))

    def _stored(self, gx: Any, result: Assessment) -> Any:
        from great_expectations.data_context.types import resource_identifiers as keys

        # Data Docs try a run's name as a date, and give up the page where a long number overflows.
        name = f"run-{result.run.id}" if re.search(r"\d{10}", result.run.id) else result.run.id
        run_id = gx.RunIdentifier(name, result.run.started_at)
        document = project_result(result)
        document["meta"] |= {"run_id": run_id, "validation_time": run_id.run_time, "checkpoint_id": self.checkpoint.id}
        items = [_expectation_result(gx, item) for item in document.pop("results")]
        validation = gx.core.ExpectationSuiteValidationResult(results=items, **document)
        key = keys.ValidationResultIdentifier(keys.ExpectationSuiteIdentifier(SUITE_NAME), run_id, ASSET_NAME)
        self.context.validation_results_store.set(key, validation)
        return gx.checkpoint.CheckpointResult(
            run_id=run_id, run_results={key: validation}, checkpoint_config=self.checkpoint
        )

    def _actions(self, gx: Any) -> list[Any]:
        """Data Docs come first, so that a message can link to the page. A checkpoint's own choice of sites stands."""
        docs = [action for action in self.checkpoint.actions if action.type == _UPDATE_DOCS]
        others = [action for action in self.checkpoint.actions if action.type != _UPDATE_DOCS]
        if not docs and self.context.get_site_names():
            docs = [gx.checkpoint.UpdateDataDocsAction(name="Data Docs")]
        return docs + others


def _expectation_result(gx: Any, item: dict[str, Any]) -> Any:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    expectation = ExpectationConfiguration(**item["expectation_config"])
    return gx.core.ExpectationValidationResult(**item | {"expectation_config": expectation})


def _folder(named: Path, place: str) -> Path:
    """Given any other folder, GX would make a new project there."""
    for folder in (named, named / "gx"):
        if (folder / _SETTINGS).is_file():
            return folder
    raise InputError(
        f"{place}: gx.project: {printable(str(named), 300)} is no Great Expectations project. "
        f"Name the folder that holds {_SETTINGS}; its path starts at the config's folder."
    )


def _checkpoint(gx: Any, context: Any, name: str, place: str) -> Any:
    """From its stored text, since GX's own way also loads the suites and data sources of its validations."""
    store = context.checkpoint_store
    names = [key.to_tuple()[0] for key in store.list_keys()]
    if name not in names:
        raise InputError(
            f"{place}: gx.checkpoint: the project has no checkpoint {quoted([name])}. {suggestion(name, names)}"
        )
    unreadable = f"{place}: Great Expectations cannot load the checkpoint {quoted([name])}"
    with _refused(unreadable):
        stored = json.loads(store.store_backend.get(store.key_to_tuple(store.get_key(name))))
        kinds = [action["type"] for action in stored.get("actions", ())]
    for kind in kinds:
        _find_action(gx, kind, context.plugins_directory, place)
    with _refused(unreadable):
        return gx.Checkpoint(**stored | {"validation_definitions": []})


def _find_action(gx: Any, kind: str, plugins: str | None, place: str) -> None:
    """GX knows a team's action once its module is imported. Only plugins that spell out its type are run."""
    modules = _modules_naming(kind, Path(plugins)) if plugins else iter(())
    while not _is_known(gx.checkpoint.ValidationAction, kind):
        if (module := next(modules, None)) is None:
            raise InputError(
                f"{place}: gx.checkpoint: no class is known for its action of type {quoted([kind])}. "
                "Define it in a module in the project's plugins folder."
            )
        with _refused(f"{place}: the plugin {quoted([module])} cannot be imported"):
            import_module(module)


def _modules_naming(kind: str, plugins: Path) -> Iterator[str]:
    for path in sorted(plugins.rglob("*.py")):
        source = path.read_bytes()
        if any(f"{mark}{kind}{mark}".encode() in source for mark in "'\""):
            yield ".".join(path.relative_to(plugins).with_suffix("").parts).removesuffix(".__init__")


def _is_known(action: Any, kind: str) -> bool:
    return action.__fields__["type"].default == kind or any(_is_known(each, kind) for each in action.__subclasses__())


def _failure_of(action: Any, outcome: Any, earlier: Any) -> str | None:
    """Run the action. Most of GX's own only log that they failed."""
    with _logged() as records:
        try:
            answer = action.run(checkpoint_result=outcome, action_context=earlier)
        except (Exception, SystemExit) as error:
            return f"{type(error).__name__}: {error}"
    earlier.update(action=action, action_result=answer)
    if action.type == _UPDATE_DOCS:
        failed = any(record.levelno >= logging.ERROR for record in records)
    else:
        failed = _tells_of_failure(action.type, answer, complained=bool(records))
    if not failed:
        return None
    return records[-1].getMessage() if records else str(answer)


def _tells_of_failure(kind: str, answer: Any, *, complained: bool) -> bool:
    if not isinstance(answer, dict):
        return False
    if "microsoft_teams_notification_result" in answer:  # It also answers None where no message was due.
        return complained and answer["microsoft_teams_notification_result"] is None
    if kind in ("api", "sns"):
        return not re.search(r"^Successfully|status code - 2\d\d$", str(answer.get("result")))
    keys = ("slack_notification_result", "opsgenie_alert_result", "email_result")
    return any(answer[key] in (None, False) for key in keys if key in answer)


@contextmanager
def _in_project(context: Any = None) -> Iterator[Any]:
    """Importing a plugin must not leave bytecode in the team's folder."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with alone_in_gx() as gx:
            from great_expectations.data_context.data_context.context_factory import project_manager

            project_manager.set_project(context)
            yield gx
    finally:
        sys.dont_write_bytecode = before


@contextmanager
def _logged() -> Iterator[list[logging.LogRecord]]:
    """GX's warnings, which would otherwise go to stderr with a webhook's address in them."""
    logger, handler = logging.getLogger("great_expectations"), BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


@contextmanager
def _refused(what: str) -> Iterator[None]:
    """Our errors are stored, and GX's may quote the project's credentials. So only their kind is told."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} ({type(error).__name__}). Load it in Great Expectations to see why.") from None
