"""Folders that hold uploads while child processes read them."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "papilla-upload-"
_ABANDONED_S, _SWEEP_S = 3600, 600


@contextmanager
def folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name:
        yield Path(name)


@contextmanager
def on_disk(parts: Iterable[bytes]) -> Iterator[Path]:
    """Child processes are handed a path, so that no whole file is ever in the API's memory."""
    with folder() as own:
        with (path := own / "upload").open("wb") as file:
            file.writelines(parts)
        yield path


async def keep_clearing() -> None:
    """A process that is killed leaves its folders behind, with patients' scans in them."""
    while True:
        for each in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if time.time() - each.stat().st_mtime > _ABANDONED_S:
                    shutil.rmtree(each)
        await asyncio.sleep(_SWEEP_S)
