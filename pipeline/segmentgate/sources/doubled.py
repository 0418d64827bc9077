"""S3 keys with a doubled slash, such as `out//part.parquet`. Arrow lists them only recursively, and opens none."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
from pyarrow import fs

from segmentgate.errors import InputError
from segmentgate.sources.stores import PATIENCE_SECONDS, refused, s3_endpoint, unreachable


def _listing(filesystem: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    selector = fs.FileSelector(path.partition("//")[0], allow_not_found=True, recursive=True)
    return [info for info in filesystem.get_file_info(selector) if info.is_file]


def children(filesystem: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    """What lies in a folder, after however many slashes."""
    found = {}
    for file in _listing(filesystem, folder):
        if file.path.startswith(folder + "/"):
            below = file.path.removeprefix(folder).lstrip("/")
            path = file.path.removesuffix(below) + below.partition("/")[0]
            found[path, "/" in below] = fs.FileInfo(path, fs.FileType.Directory) if "/" in below else file
    return list(found.values())


def info(filesystem: fs.FileSystem, path: str) -> fs.FileInfo:
    files = {file.path: file for file in _listing(filesystem, path)}
    is_folder = any(other.startswith(path + "/") for other in files)
    return files.get(path, fs.FileInfo(path, fs.FileType.Directory if is_folder else fs.FileType.NotFound))


def content(filesystem: fs.S3FileSystem, path: str) -> pa.NativeFile:
    with _client(filesystem, path) as (client, address):
        return pa.BufferReader(client.get_object(**address)["Body"].read())


def tag(filesystem: fs.S3FileSystem, path: str) -> str:
    with _client(filesystem, path) as (client, address):
        return str(client.head_object(**address)["ETag"])


@contextmanager
def _client(filesystem: fs.S3FileSystem, path: str) -> Iterator[tuple[Any, dict[str, str]]]:
    if find_spec("botocore") is None:
        raise InputError(f'the key of s3://{path} has a doubled slash. Rename it, or run: pip install ".[s3]".')
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
    from botocore.session import Session

    bucket, _, key = path.partition("/")
    session = Session()  # One of its own, since footers are fetched on several threads.
    session.register_component("data_loader", _api_loader())
    patience = Config(read_timeout=PATIENCE_SECONDS, retries={"mode": "standard"})
    try:
        client = session.create_client("s3", filesystem.region, endpoint_url=s3_endpoint(), config=patience)
        yield client, {"Bucket": bucket, "Key": key}
    except NoCredentialsError:
        raise refused(f"s3://{path}") from None
    except (BotoCoreError, ClientError) as error:
        if isinstance(error, ClientError) and error.response["ResponseMetadata"]["HTTPStatusCode"] in (401, 403, 404):
            raise refused(f"s3://{path}") from None
        raise unreachable(f"s3://{path}", str(error)) from None


@cache
def _api_loader() -> Any:
    """Shared, since parsing the description of S3's API takes far longer than a request."""
    from botocore.loaders import create_loader

    return create_loader()
