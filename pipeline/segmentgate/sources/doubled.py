"""S3 keys with a doubled slash, such as `out//part.parquet`. Arrow lists them only recursively, and opens none."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
from pyarrow import fs

from segmentgate.errors import InputError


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
    if find_spec("boto3") is None:
        raise InputError(f"the key of s3://{path} has a doubled slash. Rename it, or install boto3, which can read it.")
    errors = import_module("botocore.exceptions")
    bucket, _, key = path.partition("/")
    try:
        # A session of its own, since footers are fetched on several threads.
        session = import_module("boto3").Session(region_name=filesystem.region)
        yield session.client("s3"), {"Bucket": bucket, "Key": key}
    except (errors.BotoCoreError, errors.ClientError) as error:
        # Worded as Arrow does, so that a refusal is told from an outage in one place.
        status = getattr(error, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
        raise OSError(f"AWS Error (HTTP status {status}): {error}") from error
