"""How an object store is reached, and whose fault it is when a file cannot be read."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyarrow import fs

from segmentgate.errors import InputError

# How long S3 may be silent, and how long Google's store is retried. Arrow's own limits are 3 seconds and 15 minutes.
PATIENCE_SECONDS = 30
# Arrow and delta-rs give a store's answer only as text. These are the words with which they introduce it.
_ANSWER = re.compile(
    r"(AWS Error|Azure Error:|Error performing [A-Za-z]+ |HTTP error:|error sending request|Failed to get token).*"
)
_REFUSAL = re.compile(
    r"AWS Error (ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY|SIGNATURE)"
    r"|(HTTP status|status code:|Azure Error: \[\w*\]) 40[134]"
    r"|Azure Error: \[(Auth|Account|InvalidAuth|InvalidResourceName|NoAuth|ContainerNotFound|BlobArchived)"
    r"|Failed to get token from \w*Credential"
)
# What S3 adds to a message may repeat the token, and an endpoint may hold a password.
_SECRET = re.compile(r"</Message>.*|<Token.*|(?<=://)[^/\s]*@")


def bucket_at(scheme: str, bucket: str) -> tuple[fs.FileSystem, str]:
    """Its file system, and its path there."""
    filesystem, root = fs.FileSystem.from_uri(store_uri(scheme, bucket))
    if scheme == "s3":  # Only a URL finds the bucket's region, and it cannot carry a time limit.
        filesystem = fs.S3FileSystem(
            region=filesystem.region, endpoint_override=s3_endpoint(), request_timeout=PATIENCE_SECONDS
        )
    return filesystem, root


def s3_endpoint() -> str | None:
    return os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL") or None


def store_uri(scheme: str, bucket: str) -> str:
    """The bucket as Arrow names it. In `az://container/path`, other tools take the account from the environment."""
    if scheme == "s3":
        return f"s3://{bucket}"
    if scheme == "gs":
        return f"gs://{bucket}?retry_limit_seconds={PATIENCE_SECONDS}"
    if "." in bucket:
        return f"abfs://{bucket}"
    if account := os.getenv("AZURE_STORAGE_ACCOUNT_NAME"):
        return f"abfs://{bucket}@{account}.dfs.core.windows.net"
    raise InputError(
        f"az://{bucket} names no storage account. Set AZURE_STORAGE_ACCOUNT_NAME, "
        f"or write az://ACCOUNT.blob.core.windows.net/{bucket}/ and the path."
    )


def azure_account(bucket: str) -> str:
    return store_uri("az", bucket).removeprefix("abfs://").rpartition("@")[2].partition(".")[0].lower()


class UnreachableError(OSError):
    """A store failed in a way that a retry may mend."""


@contextmanager
def reading(location: str) -> Iterator[None]:
    """A refusal is the input's fault. Any other failure of a store is the environment's."""
    try:
        yield
    except UnreachableError:
        raise
    except PermissionError:
        raise refused(location) from None
    except OSError as error:
        raise fault(location, str(error)) or error from None


def fault(location: str, message: str) -> Exception | None:
    """What to raise if a library's message holds a store's answer."""
    if not (answer := _ANSWER.search(" ".join(message.split()))):
        return None
    return refused(location) if _REFUSAL.search(answer[0]) else unreachable(location, answer[0])


def refused(location: str) -> InputError:
    return InputError(
        f"cannot read {location}: it does not exist, or access is denied. "
        "Check its name, its permissions and the credentials in the environment."
    )


def unreachable(location: str, cause: str) -> UnreachableError:
    return UnreachableError(f"cannot reach {location}: {_SECRET.sub('', cause)}")
