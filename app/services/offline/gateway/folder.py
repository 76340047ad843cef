"""Watching the devices' export folder, and queueing each new or changed file for upload."""

import hashlib
import logging
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import watchfiles

from app.domain.errors import TooLarge
from app.formats.archives import is_clutter
from app.formats.contents import Family, family_of, head_of
from app.formats.tables.sheets import is_workbook
from app.services.intake.imports import require_importable_size
from app.services.offline.gateway.disk import Ledger
from app.services.offline.gateway.outbox import Outbox, safe_name
from app.services.offline.gateway.refused import Refused

log = logging.getLogger(__name__)

SETTLE_S = 3
"""Seconds that a file must be unchanged before copying. FAT file times have 2-second steps."""

OPEN_LINE_SETTLE_S = 60
"""Seconds to wait before copying a CSV with no final line break, which may be half written."""

RESCAN_S = 30
"""Seconds between listings of the whole folder, since a network share reports no changes."""

_TICK_MS, _REMIND_S = 500, 3600
_TEMPORARY = re.compile(r"(\.(tmp|temp|part|partial|filepart|crdownload)|~)$", re.IGNORECASE)


class _Seen(NamedTuple):
    """A hash of a watched file's path, size and time, and when that hash last changed."""

    state: str
    since: float


class _Changed(Exception):
    """Raised if a file changes while the gateway is copying it."""


class Folder:
    """Copies finished files from the devices' export folder to the gateway's upload queue.

    The `journal` file holds a hash of each copied file's path, size and modification time.
    """

    def __init__(
        self,
        root: Path,
        journal: Path,
        outbox: Outbox,
        refused: Refused,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._root, self._outbox, self._refused, self._clock = root, outbox, refused, clock
        self._journal, self._next_scan = Ledger(journal), clock()
        self._settling, self._quiet_until = dict[Path, _Seen](), dict[str, float]()

    def watch(self) -> None:
        """Watches the folder and copies its new files, until the process is interrupted."""
        for changes in self._changes():
            for change, name in changes:
                if os.path.realpath(name) != name:  # The watcher follows links; a listing does not.
                    continue
                self._notice(Path(name))
                if change is watchfiles.Change.added:
                    self._scan(Path(name), on_error=None)
            self.collect()

    def collect(self) -> None:
        if (started := self._clock()) >= self._next_scan:
            self._scan(self._root, self._warn_of_error)
            # A slow share is not to spend more than a tenth of its time on being listed.
            self._next_scan = started + max(RESCAN_S, 10 * (self._clock() - started))
        for path, seen in list(self._settling.items()):
            if self._clock() - seen.since >= SETTLE_S and self._notice(path) == seen:
                try:
                    self._copy_if_whole(path, seen)
                except _Changed:
                    self._notice(path)
                except OSError as error:
                    self._settling[path] = _Seen(seen.state, self._clock())
                    self._warn_of_error(error)

    def _changes(self) -> Iterator[set[tuple[watchfiles.Change, str]]]:
        """Yields the folder's changes every half second. If watching fails, it retries later."""
        while True:
            with suppress(OSError, RuntimeError):
                yield from watchfiles.watch(
                    self._root, watch_filter=None, debounce=_TICK_MS, rust_timeout=_TICK_MS,
                    yield_on_timeout=True, ignore_permission_denied=True,
                )  # fmt: skip
            self._warn(
                f"The folder cannot be watched for changes. It is checked every {RESCAN_S} "
                "seconds instead."
            )
            for _ in range(RESCAN_S * 1000 // _TICK_MS):
                yield set()
                time.sleep(_TICK_MS / 1000)

    def _scan(self, top: Path, on_error: Callable[[OSError], None] | None) -> None:
        for folder, _, names in os.walk(top, onerror=on_error):
            for name in names:
                self._notice(Path(folder, name))

    def _notice(self, path: Path) -> _Seen | None:
        state, seen = self._state(path), self._settling.get(path)
        if state is None or state in self._journal:
            self._settling.pop(path, None)
        elif seen is None or seen.state != state:
            self._settling[path] = _Seen(state, self._clock())
        return self._settling.get(path)

    def _state(self, path: Path) -> str | None:
        """Hashes a file's path, size and mtime. Empty, temporary and special files give None."""
        name = self._name(path)
        if is_clutter(name) or any(map(_TEMPORARY.search, name.split("/"))):
            return None
        try:
            found = path.lstat()
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                self._warn_of_error(error)
            return None
        if not (stat.S_ISREG(found.st_mode) and found.st_size):
            return None
        facts = name, found.st_size, found.st_mtime_ns
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]

    def _copy_if_whole(self, path: Path, seen: _Seen) -> None:
        if self._clock() - seen.since < OPEN_LINE_SETTLE_S and _ends_in_mid_line(path):
            return
        try:
            require_importable_size(path)
        except TooLarge as error:
            name = safe_name(self._name(path))
            self._refused.add(
                name, [f"{name}: {error} The file stays in the device's folder."], None
            )
        else:
            # A copy, since a device may write its next exam over this one while Papilla is down.
            self._outbox.put(self._name(path), self._parts(path, seen))
        self._journal.add(seen.state)
        del self._settling[path]

    def _parts(self, path: Path, seen: _Seen) -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from iter(lambda: file.read(2**20), b"")
        if self._state(path) != seen.state:
            raise _Changed

    def _name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _warn_of_error(self, error: OSError) -> None:
        """Logs a file error without the file's name, which may be a patient's."""
        self._warn(
            f"Files in the watched folder cannot be read or copied: {error.strerror}. The gateway "
            "keeps trying."
        )

    def _warn(self, text: str) -> None:
        if self._clock() >= self._quiet_until.get(text, -1):
            self._quiet_until[text] = self._clock() + _REMIND_S
            log.warning(text)


def _ends_in_mid_line(path: Path) -> bool:
    """True for a text table that has no final line break, and so may still be being written."""
    if family_of(head := head_of(path)) is not Family.TEXT or is_workbook(head):
        return False
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 4, 0))
        # The zeros are those of UTF-16.
        return not file.read().rstrip(b"\0").endswith((b"\n", b"\r", b">", b"}", b"]"))
