"""`segmentgate validate` and `segmentgate schema`."""

from typing import Annotated, Literal

import typer
from rich.text import Text

from segmentgate.cli import imports, options, screen
from segmentgate.cli.flags import apply_flags
from segmentgate.cli.options import Flags, takes
from segmentgate.phrases import plural, printable
from segmentgate.versions import FORMAT_VERSION


@takes("baseline", "baseline_input")
def validate(
    flags: Flags,
    report_only: Annotated[
        bool, typer.Option("--report-only", metavar="", help="Accept a config with no check that blocks.")
    ] = False,
) -> None:
    """Check the config and its policy files, without reading data.

    Example: segmentgate validate -c nightly.yaml
    """
    from segmentgate.cli.job import read_settings, team_project
    from segmentgate.config.model import sha256

    with screen.errors_as_json(flags.as_json):
        settings = read_settings(flags.config_path, optional=False)
        apply_flags(flags, settings)
        config = settings.validated()
        if not report_only:
            config.require_gate()
        if config.data_checks:  # Only Great Expectations knows their arguments, and it takes seconds to import.
            from segmentgate.gate.data.checks import refuse_bad_data_checks

            imports.skip_optional_imports()
            refuse_bad_data_checks(config)
        team_project(config)
    if flags.as_json:
        resolved = config.resolved()
        screen.emit_json(
            {"format_version": FORMAT_VERSION, "valid": True, "config": resolved, "config_sha256": sha256(resolved)}
        )
    elif not flags.quiet:
        size = f"{plural(len(config.checks), 'check')} over {plural(len(config.segmentations), 'segmentation')}"
        screen.show([Text(printable(f"{flags.config_path or options.DEFAULT_CONFIG} is valid: {size}."))])


def schema(
    kind: Annotated[Literal["config", "report"], typer.Argument(metavar="KIND", hidden=True)] = "config",
    help: options.Help = False,
) -> None:
    """Print the JSON Schema of config.yaml or of report.json.

    Example: segmentgate schema config > config.schema.json

    KIND: config, the default, or report.
    """
    from segmentgate.config.schema import config_schema
    from segmentgate.reports.entries import report_schema

    screen.emit_json(config_schema() if kind == "config" else report_schema())
