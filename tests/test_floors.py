"""The oldest versions that the package allows are the ones that `make floors` tests."""

import tomllib

from packaging.requirements import Requirement

from tests.support import ROOT


def versions(lines, operator):
    """Each package's versions under that operator, which are none if it has no such bound."""
    return {
        requirement.name: [bound.version for bound in requirement.specifier if bound.operator == operator]
        for requirement in map(Requirement, lines)
    }


def test_every_floor_is_pinned_for_the_tests():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    required = project["dependencies"] + extras["delta"] + extras["s3"]
    lines = (ROOT / "constraints-floors.txt").read_text("utf-8").splitlines()
    assert versions(required, ">=") == versions((line for line in lines if not line.startswith("#")), "==")
