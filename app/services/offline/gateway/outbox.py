"""The gateway's outbox: its queue on disk of the files that are waiting to be uploaded."""

import itertools
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, PriorityQueue

from filelock import FileLock, Timeout

from app.domain.errors import Conflict
from app.services.offline.gateway import disk

_NAME_BYTES, _IDLE_S = 150, 0.2


def safe_name(source: str) -> str:
    """Turns a file's path into a single file name that is valid on any operating system."""
    plain = re.sub(r"[^\w.-]", "_", source)
    return plain.encode()[-_NAME_BYTES:].decode(errors="ignore").lstrip(".")


@contextmanager
def opened(data: Path) -> Iterator["Outbox"]:
    """Opens the gateway's outbox in a data folder, and locks it against a second gateway."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(data / "gateway.lock").acquire(blocking=False)
    except Timeout:
        detail = f"Another gateway is using {data}. Give each its own PAPILLA_DATA_DIR."
        raise Conflict("gateway_running", detail) from None
    with held:
        yield Outbox(disk.prepare(data / "waiting"))


class Outbox:
    """A queue of files that wait to be uploaded, each kept on disk as NUMBER-NAME.

    Files with the same NAME may be versions of one exam, so one thread uploads them in order.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._versions = dict[str, list[Path]]()
        self._due = PriorityQueue[tuple[float, str]]()
        kept = sorted(folder.glob(f"{'[0-9]' * 12}-*"))
        self._numbers = itertools.count(int(kept[-1].name[:12]) + 1 if kept else 0)
        for path in kept:
            self._queue(path)

    def put(self, source: str, parts: Iterable[bytes]) -> None:
        """Adds a file to the upload queue, and returns once it is safely on disk."""
        path = self._folder / f"{next(self._numbers):012}-{safe_name(source)}"
        disk.write(path, parts)
        self._queue(path)

    def take(self) -> tuple[str, list[Path]] | None:
        """Returns the name of the next file to upload and all its queued copies, or None.

        The caller must call `release` with the name afterwards.
        """
        try:
            due, name = self._due.get(timeout=_IDLE_S)
        except Empty:
            return None
        if due > time.monotonic():
            self._due.put((due, name))
            time.sleep(_IDLE_S)
            return None
        with self._lock:
            versions, self._versions[name] = self._versions[name], []
        return name, versions

    def release(self, name: str, unsent: list[Path], delay_s: float) -> None:
        """Puts the `unsent` files back in the queue, ahead of newer files with the same name."""
        with self._lock:
            if left := unsent + self._versions.pop(name):
                self._versions[name] = left
                self._due.put((time.monotonic() + delay_s, name))

    def _queue(self, path: Path) -> None:
        name = path.name.partition("-")[2]
        with self._lock:
            if name not in self._versions:
                self._due.put((time.monotonic(), name))
            self._versions.setdefault(name, []).append(path)
