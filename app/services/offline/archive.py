"""Sending a clinic's archive to a running Papilla, as backfill."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from app.domain.errors import NotAuthenticated, Unavailable
from app.domain.inputs.limits import MAX_FILE_BYTES, file_too_large
from app.formats.tables.manifest import Entry

_PAUSES_S = (0.5, 1, 2, 4, 8, 15)


@dataclass
class Tally:
    sent: int = 0
    skipped: int = 0
    refused: list[tuple[Entry, str]] = field(default_factory=list)


def send(
    client: httpx.Client,
    entries: Sequence[Entry],
    journal: Path,
    parallel: int,
    progress: Callable[[str, int, int], None],
) -> Tally:
    """Uploads the entries. `journal` gets a hash of each accepted row, so a rerun skips it."""
    done = set(journal.read_text().split()) if journal.exists() else set()
    target, tally = f"{client.base_url} {client.headers['authorization']}", Tally()
    waiting = [(e, mark) for e in entries if (mark := _mark(target, e)) not in done]
    tally.skipped = len(entries) - len(waiting)
    journal.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with journal.open("a", buffering=1) as file, ThreadPoolExecutor(parallel) as pool:
        try:
            refusals = pool.map(lambda each: _send_one(client, each[0]), waiting)
            for (entry, mark), refusal in zip(waiting, refusals, strict=True):
                if refusal:
                    tally.refused.append((entry, refusal))
                else:
                    tally.sent += 1
                    print(mark, file=file)
                progress("Sending", tally.sent + len(tally.refused), len(waiting))
        finally:
            pool.shutdown(cancel_futures=True)
    return tally


def _mark(target: str, entry: Entry) -> str:
    """A row's hash for the journal. It changes with the row, the file, the server or the key."""
    state = entry.path.stat() if entry.path.is_file() else None
    facts = (
        target,
        str(entry.path.resolve()),
        entry.values,
        state and (state.st_size, state.st_mtime),
    )
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def _send_one(client: httpx.Client, entry: Entry) -> str | None:
    """Uploads a row; returns any refusal. It waits out a full backlog, and a short outage."""
    if not entry.path.is_file():
        return "There is no such file."
    if entry.path.stat().st_size > MAX_FILE_BYTES:
        return file_too_large().detail
    pauses, fields = iter(_PAUSES_S), entry.values | {"backfill": "true"}
    while True:
        try:
            with entry.path.open("rb") as file:
                response = client.post("/v1/exams", data=fields, files={"file": ("map", file)})
        except OSError as error:
            return f"The file cannot be read: {error.strerror}."
        except httpx.TransportError as error:
            cause = type(error).__name__
        else:
            if response.status_code == 429:
                time.sleep(10)
                continue
            if not response.is_server_error:
                return _refusal(response)
            cause = f"status {response.status_code}"
        if (pause_s := next(pauses, None)) is None:
            raise Unavailable(
                "no_answer", f"Papilla does not answer ({cause}). Run this again to resume."
            )
        time.sleep(pause_s)


def _refusal(response: httpx.Response) -> str | None:
    if response.is_success and "/v1/exams/" in response.headers.get("location", ""):
        return None
    if (
        "problem+json" not in response.headers.get("content-type", "")
        or response.status_code == 404
    ):
        raise Unavailable(
            "not_papilla", f"The answer ({response.status_code}) is not Papilla's. Check --url."
        )
    if response.status_code in (401, 403):
        raise NotAuthenticated("invalid_key", response.json()["detail"])
    return str(response.json()["detail"])
