"""One writer at a time in a bucket's folder. A lock that is no longer renewed is a dead writer's, and is taken over."""

import random
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING

from segmentgate.errors import InputError, StoreError
from segmentgate.store.bucket import ConflictError, Url
from segmentgate.store.folder import LOCK

if TYPE_CHECKING:
    from obstore import UpdateVersion

# Each writer times this by its own clock, so no two clocks need agree.
LEASE_SECONDS = 20.0
_MOST_REFUSALS = 10
_FREE, _HELD = b"free ", b"held "


class Lease:
    def __init__(self, folder: Url) -> None:
        self._file = folder / LOCK
        self._version: UpdateVersion | None = None
        self._renewed = 0.0
        self._renewing = Lock()

    def take(self) -> None:
        seen, since, refusals = None, time.monotonic(), 0
        while refusals < _MOST_REFUSALS:
            try:
                body, self._version = self._file.versioned()
            except FileNotFoundError:
                body, self._version = _FREE, None
            if body != seen:
                seen, since, refusals = body, time.monotonic(), 0
            if not body.startswith(_HELD) or time.monotonic() - since > LEASE_SECONDS:
                with suppress(ConflictError):
                    return self.mark(_HELD)
                refusals += 1
            time.sleep(random.uniform(0, LEASE_SECONDS / 40))
        raise StoreError(f"cannot write {self._file}: the store refuses it, though no other run holds it")

    def confirm(self) -> None:
        """Before each change: a writer that was paused may have been taken for dead."""
        with self._renewing:
            if not 0 <= time.time() - self._renewed < LEASE_SECONDS / 4:
                try:
                    self.mark(_HELD)
                except ConflictError:
                    raise ConflictError(f"another run took over {self._file.parent} while this one stalled") from None

    def mark(self, state: bytes) -> None:
        """S3 tells versions apart by their content, so no two are alike."""
        asked = time.time()  # Unlike the monotonic clock, it runs on while a machine sleeps.
        self._version = self._file.swap(state + secrets.token_hex(16).encode(), self._version)
        self._renewed = asked


@contextmanager
def leased(folder: Url) -> Iterator[Lease]:
    lease, done = Lease(folder), Event()

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 8):
            with suppress(StoreError, InputError):  # The next change confirms it again, and raises.
                lease.confirm()

    lease.take()
    renewer = Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        done.set()
        renewer.join()
        with suppress(StoreError, InputError):  # It runs out by itself.
            lease.mark(_FREE)
