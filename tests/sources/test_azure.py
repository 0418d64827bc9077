"""Azure's names and errors. No store is reached."""

import pytest
from pyarrow import fs

from segmentgate import InputError
from segmentgate.sources import delta, files
from segmentgate.sources.stores import UnreachableError, fault


def test_two_accounts_are_two_places(project, monkeypatch):
    project.write("box/t/a.csv", "label")
    local = fs.SubTreeFileSystem(str(project.folder), fs.LocalFileSystem())
    monkeypatch.setattr(
        files, "bucket_at", lambda scheme, bucket: (local, "" if "@" not in bucket and "." in bucket else "box")
    )
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "two")
    urls = ["az://one.blob.core.windows.net/box/t", "az://box@two.dfs.core.windows.net/t", "az://box/t"]
    folders = list(map(files.entry_at, urls))
    found = [folder.children()[0].identity for folder in folders]
    assert found == [f"az://{account}.blob.core.windows.net/box/t/a.csv" for account in ("one", "two", "two")]
    assert delta._url(folders[0]) == "az://box/t"
    assert delta._storage_options(folders[0]) == {"azure_storage_account_name": "one"}


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ("Azure Error: [AuthorizationPermissionMismatch] 403 This request is not authorized", InputError),
        ("Azure Error: [BlobArchived] 409 This operation is not permitted on an archived blob.", InputError),
        ("Failed to get token from DefaultAzureCredential.", InputError),
        ("Azure Error: [ServerBusy] 503 The server is busy.", UnreachableError),
        ("Azure Error: [] Fail to get a new connection", UnreachableError),
    ],
)
def test_what_a_retry_may_mend(answer, kind):
    assert isinstance(fault("az://box/t", f"GetProperties failed. {answer}"), kind)
