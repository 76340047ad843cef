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
    """Writes the parts to a temporary file for a child, so no whole file is in the API's memory."""
    with folder() as own:
        with (path := own / "upload").open("wb") as file:
            file.writelines(parts)
        yield path


async def keep_clearing() -> None:
    """Keeps deleting the upload folders that killed processes leave, which hold patients' scans."""
    while True:
        for each in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if time.time() - each.stat().st_mtime > _ABANDONED_S:
                    shutil.rmtree(each)
        await asyncio.sleep(_SWEEP_S)
