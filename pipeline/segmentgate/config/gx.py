"""The part of the config that names a team's own Great Expectations project."""

from segmentgate.config.fields import Location, Section, Text


class Gx(Section):
    project: Location
    """The local folder that holds `great_expectations.yml`. The result goes into its store and Data Docs."""
    checkpoint: Text | None = None
    """A checkpoint of that project. Its actions get the result; its own validations are not run."""
