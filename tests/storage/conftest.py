import secrets
import shutil

import pytest


@pytest.fixture(scope="module")
def s3():
    from tests.storage.buckets import serving

    with serving() as door:
        yield door


@pytest.fixture
def bucket(s3):
    """The URL of an empty one."""
    name = f"runs-{secrets.token_hex(4)}"
    s3.client.create_bucket(Bucket=name)
    yield f"s3://{name}"
    s3.fault = None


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
