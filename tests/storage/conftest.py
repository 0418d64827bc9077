import shutil

import pytest


@pytest.fixture(scope="session")
def snapshots():
    return {}


@pytest.fixture
def prepared(project, snapshots, tmp_path_factory):
    """The project as `prepare` leaves it. Only the first test to ask pays for the runs; the others get a copy."""

    def restore(prepare):
        if prepare in snapshots:
            shutil.copytree(snapshots[prepare], project.folder, dirs_exist_ok=True)
        else:
            prepare(project)
            snapshots[prepare] = shutil.copytree(project.folder, tmp_path_factory.mktemp("snapshot") / "project")
        return project

    return restore
