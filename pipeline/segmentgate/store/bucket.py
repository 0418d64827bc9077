"""A bucket in S3, Google Cloud Storage or Azure, through obstore, and whose fault it is when a request fails."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import lru_cache
from posixpath import basename, dirname, join
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from segmentgate.errors import InputError, StoreError
from segmentgate.phrases import printable

if TYPE_CHECKING:
    from obstore import UpdateVersion
    from obstore.store import ObjectStore

# How long a store may be silent, and how long a request is retried.
PATIENCE = timedelta(seconds=30)
RETRIES = 6
_AT_ONCE = 32
_URL = re.compile(r"(?P<root>az://[\w.-]+\.core\.windows\.net/[\w-]+|(?:s3|gs|az)://[\w.-]+)(?:/(?P<key>.*))?")
_BAD_KEY = re.compile(r"(?:^|/)\.{0,2}/|(?:^|/)\.\.?$|[\x00-\x1f\x7f\ud800-\udfff]")
# A listing's error has no type of its own, so the store's answer is read from its text. No other text is shown.
_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>([A-Za-z]{1,60})</Code>")
_PASSING_STATUSES = {408, 409, 429, 499}
_PASSING_CODES = {"ExpiredToken", "TokenRefreshRequired", "RequestTimeout", "RequestTimeTooSkewed"}
_NO_BUCKET = re.compile("NoSuchBucket|ContainerNotFound")
_NO_CREDENTIALS = re.compile(r"/latest/api/token|/computeMetadata/|/metadata/identity/")

_T = TypeVar("_T")
_R = TypeVar("_R")


class Stat(NamedTuple):
    size: int
    # Changes whenever the content does.
    tag: str


class ConflictError(StoreError):
    """A conditional write found another writer's object."""


@dataclass
class View:
    """What was seen of a bucket. Each folder is listed once, and is then taken to stay as it was."""

    folders: dict[str, dict[str, Stat]] = field(default_factory=dict)
    # The folders directly inside each one that was listed.
    inner: dict[str, set[str]] = field(default_factory=dict)
    bodies: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True, order=True)
class Url:
    """A folder or a file in a bucket. Those that are derived from one share its view."""

    root: str
    key: str
    view: View = field(default_factory=View, compare=False, repr=False)

    @classmethod
    def parse(cls, location: str) -> "Url":
        if re.search(r"://[^/]*[@:]|\?", location):
            raise InputError(
                "the URL of an output folder, a history or a run may hold no credentials, port or query. "
                "Write it like s3://bucket/folder, and put those in the environment."
            )
        if not (match := _URL.fullmatch(location)) or _BAD_KEY.search(key := (match["key"] or "").rstrip("/")):
            raise InputError(
                f"{printable(location, 300)} cannot hold runs. "
                "Name a local folder, or one like s3://bucket/folder, gs://bucket/folder or az://container/folder."
            )
        return cls(match["root"], key)

    def __str__(self) -> str:
        return f"{self.root}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> "Url":
        return replace(self, key=join(self.key, name))

    @property
    def name(self) -> str:
        return basename(self.key)

    @property
    def parent(self) -> "Url":
        return replace(self, key=dirname(self.key))

    def afresh(self) -> "Url":
        return Url(self.root, self.key)

    def files(self) -> dict[str, Stat]:
        """Those directly in this folder."""
        view, above = self.view, dirname(self.key)
        if self.key in view.folders:
            return view.folders[self.key]
        found: Any = {"objects": [], "common_prefixes": []}
        if above not in view.inner or self.name in self.parent.folders():
            with self._asking("list") as store:
                found = store.list_with_delimiter(self.key or None)
        view.inner[self.key] = {basename(prefix) for prefix in found["common_prefixes"]}
        view.folders[self.key] = {basename(each["path"]): _stat(each) for each in found["objects"]}
        return view.folders[self.key]

    def folders(self) -> set[str]:
        self.files()
        return self.view.inner[self.key]

    def list_all(self) -> None:
        """Everything below it, in a request for each thousand files and not one for each folder."""
        with self._asking("list") as store:
            found = store.list(self.key or None).collect()
        folders: dict[str, dict[str, Stat]] = {self.key: {}}
        inner: dict[str, set[str]] = {self.key: set()}
        for each in found:
            folder, _, name = each["path"].rpartition("/")
            if len(folder) < len(self.key):  # A console's mark for the folder itself.
                continue
            missing, above = [], folder
            while above not in folders:
                missing.append(above)
                above = dirname(above)
            for new in reversed(missing):
                folders[new], inner[new] = {}, set()
                inner[dirname(new)].add(basename(new))
            folders[folder][name] = _stat(each)
        self.view.folders |= folders
        self.view.inner |= inner

    def stat(self) -> Stat | None:
        return self.parent.files().get(self.name)

    def read(self, most: int = -1) -> bytes:
        if (body := self.view.bodies.get(self.key)) is not None:
            return body if most < 0 else body[:most]
        if most < 0 or not (stat := self.stat()) or stat.size <= most:
            self.view.bodies[self.key] = self.versioned()[0]
            return self.read(most)
        with self._asking("read") as store:
            return bytes(store.get_range(self.key, start=0, end=most))

    def versioned(self) -> tuple[bytes, "UpdateVersion"]:
        with self._asking("read") as store:
            result = store.get(self.key)
            version = _version(result.meta)
            return bytes(result.bytes()), version

    def forget(self) -> None:
        """What was seen, so that the next question is put to the store."""
        for seen in (self.view.folders, self.view.inner, self.view.bodies):
            seen.clear()

    def write(self, body: bytes) -> None:
        with self._asking("write") as store:
            store.put(self.key, body, use_multipart=False, attributes=self._attributes)

    def swap(self, body: bytes, expected: "UpdateVersion | None") -> "UpdateVersion":
        """Write only over that version or, with None, only where there is no file."""
        try:
            with self._asking("write") as store:
                result = store.put(self.key, body, mode=expected or "create", attributes=self._attributes)
            return _version(result)
        except ConflictError as conflict:
            try:
                found, version = self.versioned()
            except FileNotFoundError:
                raise conflict from None
            if found != body:  # Else the write arrived, its answer was lost, and the retry met it.
                raise
            return version

    def copy(self, to: "Url") -> None:
        with self._asking("write") as store:
            store.copy(self.key, to.key)

    def remove(self) -> None:
        try:
            with self._asking("delete") as store:
                store.delete(self.key)
        except FileNotFoundError:
            pass

    @property
    def _attributes(self) -> dict[str, str]:
        """So that a link to a page opens it."""
        return {"Content-Type": "text/html; charset=utf-8"} if self.key.endswith(".html") else {}

    @contextmanager
    def _asking(self, verb: str) -> Iterator["ObjectStore"]:
        from obstore import exceptions

        store = _store(self.root, frozenset(os.environ.items()), PATIENCE, RETRIES)
        try:
            yield store
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError) as error:
            if _NO_BUCKET.search(str(error)):
                raise self._fault(verb, str(error), 404) from None
            raise ConflictError(f"cannot write {self}: another run wrote it meanwhile") from None
        except FileNotFoundError as error:
            if verb in ("read", "delete") and not _NO_BUCKET.search(str(error)):
                raise FileNotFoundError(str(self)) from None
            raise self._fault(verb, str(error), 404) from None
        except exceptions.PermissionDeniedError as error:
            raise self._fault(verb, str(error), 403) from None
        except exceptions.UnauthenticatedError as error:
            raise self._fault(verb, str(error), 401) from None
        except (exceptions.BaseError, OSError) as error:
            status = _STATUS.search(str(error))
            raise self._fault(verb, str(error), int(status[1]) if status else None) from None

    def _fault(self, verb: str, text: str, status: int | None) -> Exception:
        lead = f"cannot {verb} {self}"
        code = found[1] if (found := _CODE.search(text)) else ""
        answer = f"the store answered {status} {code}".rstrip()
        if _NO_CREDENTIALS.search(text) and status in (None, 400, 404):
            return InputError(f"{lead}: no credentials were found. Put them in the environment.")
        if "redirect without LOCATION" in text or status == 301 or code == "AuthorizationHeaderMalformed":
            return InputError(f"{lead}: the bucket is in another region. Name it in AWS_REGION.")
        if status is None:
            return StoreError(f"{lead}: the store gave no whole answer")
        if status == 501:
            return InputError(f"{lead}: {answer}. Choose a store that has conditional writes.")
        if status >= 500 or status in _PASSING_STATUSES or code in _PASSING_CODES:
            return StoreError(f"{lead}: {answer}")
        return InputError(
            f"{lead}: {answer}. Check the bucket's name, its permissions and the credentials in the environment."
        )


def at_once(work: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """After a failure, what has not begun is dropped."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _version(answer: Any) -> "UpdateVersion":
    """S3 and Azure go by the tag, and Google by the version. obstore takes no None for the other."""
    return cast("UpdateVersion", {name: answer[name] for name in ("e_tag", "version") if answer[name]})


def _stat(listed: Any) -> Stat:
    return Stat(listed["size"], listed["e_tag"] or str(listed["last_modified"]))


@lru_cache(maxsize=8)
def _store(root: str, environment: frozenset[tuple[str, str]], patience: timedelta, retries: int) -> "ObjectStore":
    """One for each bucket, so that its connections and tokens serve again."""
    from obstore.exceptions import BaseError
    from obstore.store import AzureStore, GCSStore, S3Store

    scheme, _, name = root.partition("://")
    variables = {key: value for key, value in environment if value}
    # Plain HTTP is used only where the environment names such an endpoint.
    client = {"allow_http": True, "connect_timeout": patience, "read_timeout": patience, "timeout": 20 * patience}
    options: Any = {"client_options": client, "retry_config": {"max_retries": retries, "retry_timeout": patience}}
    try:
        if scheme == "gs":
            return GCSStore(name, **options)
        if scheme == "az":
            return AzureStore(**_azure_names(name, variables), **options)
        if "AWS_PROFILE" in variables and "AWS_ACCESS_KEY_ID" not in variables:  # It would act as another identity.
            raise InputError(
                f"runs in {root} cannot be reached through AWS_PROFILE. "
                'Run `eval "$(aws configure export-credentials --format env)"` first.'
            )
        return S3Store(name, disable_bulk_delete=True, **options)
    except (BaseError, ValueError, OSError):
        raise InputError(f"the environment's settings for {root} cannot be used. Check its credentials.") from None


def _azure_names(name: str, variables: dict[str, str]) -> dict[str, Any]:
    host, _, container = name.rpartition("/")
    if host:
        return {"container_name": container, "account_name": host.partition(".")[0]}
    if "AZURE_STORAGE_ACCOUNT_NAME" not in variables:
        raise InputError(
            f"az://{name} names no storage account. Set AZURE_STORAGE_ACCOUNT_NAME, "
            f"or write az://ACCOUNT.blob.core.windows.net/{name}/ and the path."
        )
    return {"container_name": container}
