"""Sending one file to a running Papilla, and reading its answer."""

import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx

from app.domain.errors import InvalidInput, NotAuthenticated, TooLarge, Unavailable
from app.formats.contents import Family, family_of, head_of
from app.formats.tables.manifest import Entry
from app.services.intake.imports import require_importable_size

Progress = Callable[[str, int, int], None]

_PAUSES_S = (0.5, 1, 2, 4, 8, 15)
_JOB_FROM_BYTES = {Family.TEXT: 2**18, Family.ZIP: 2**15}
"""The size above which a file is imported by a background job, which takes a second to start."""

_PAPILLA_KEYS = {"counts", "request_ids"}
"""The JSON keys by which a response is recognised as coming from Papilla."""


@dataclass
class Tally:
    """The numbers of exams that were sent and skipped, and the reason for each refusal.

    A file that was skipped because it had already been uploaded counts as one skipped exam.
    """

    sent: int = 0
    skipped: int = 0
    refused: list[str] = field(default_factory=list)
    ignored_columns: dict[str, None] = field(default_factory=dict)
    request_id: str = ""

    def add(self, other: "Tally") -> None:
        self.sent += other.sent
        self.skipped += other.skipped
        self.refused += other.refused
        self.ignored_columns |= other.ignored_columns


def client_of(url: str, key: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {key.strip()}"}
    # The system's certificates, since a hospital usually has an authority of its own.
    trusted = ssl.create_default_context()
    return httpx.Client(base_url=url, headers=headers, timeout=120, verify=trusted)


class Sender:
    """Uploads files to Papilla. If `retries` is true, it retries while Papilla is down or busy."""

    def __init__(
        self, client: httpx.Client, progress: Progress = lambda *_: None, *, retries: bool = True
    ) -> None:
        self._client, self._progress, self._retries = client, progress, retries
        self.stopping = threading.Event()

    def check_connection(self) -> None:
        """Raises unless Papilla is reachable and the API key may upload."""
        self._answer(partial(self._client.post, "/v1/receipts", json={"request_ids": []}))

    def on_record(self, request_ids: Sequence[str]) -> set[str]:
        """Asks the server which of these uploads it has. It may have lost some in a restore."""
        batches = (request_ids[start : start + 5000] for start in range(0, len(request_ids), 5000))
        asked = (
            partial(self._client.post, "/v1/receipts", json={"request_ids": b}) for b in batches
        )
        return {each for request in asked for each in self._answer(request)["request_ids"]}

    def send(self, entry: Entry, name: str | None = None) -> Tally:
        """Uploads one file and counts the outcomes. `name` names the file in error messages."""
        name = name or (f"row {entry.row} ({entry.path.name})" if entry.row else str(entry.path))
        try:
            report = self._imported(entry)
        except FileNotFoundError:
            return Tally(refused=[f"{name}: There is no such file."])
        except OSError as error:
            return Tally(refused=[f"{name}: The file cannot be read: {error.strerror}."])
        except (InvalidInput, TooLarge) as error:
            return Tally(refused=[f"{name}: {error}"])
        counts, ignored = report["counts"], dict.fromkeys(report["ignored_columns"])
        sent = counts["created"] + counts["revised"]
        return Tally(
            sent, counts["unchanged"], list(_refusals(name, report)), ignored, report["request_id"]
        )

    def _imported(self, entry: Entry) -> Any:
        """Posts a file and returns its import report, after waiting for any background job."""
        require_importable_size(entry.path)
        limit = _JOB_FROM_BYTES.get(family_of(head_of(entry.path)))
        is_job = not entry.row and limit and entry.path.stat().st_size > limit

        def post() -> httpx.Response:
            with entry.path.open("rb") as file:
                return self._client.post(
                    "/v1/imports", data=entry.values, files={"file": ("file", file)},
                    headers={"Prefer": "respond-async"} if is_job else {},
                )  # fmt: skip

        report = self._answer(post)
        first = {"request_id": report["request_id"]}
        address = f"/v1/imports/{report.get('id')}?outcome=refused"
        while report.get("status") in ("queued", "running"):
            self._pause(0.5)
            before, report = report, self._answer(lambda: self._client.get(address))
            if report["progress"] > before["progress"]:
                self._progress(f"{entry.path.name} (%)", round(100 * report["progress"]), 100)
        return report | first

    def _answer(self, request: Callable[[], httpx.Response]) -> Any:
        """Makes a request to Papilla, and retries while it is busy or briefly unreachable."""
        pauses = iter(_PAUSES_S)
        while True:
            try:
                response = request()
            except httpx.ConnectError as error:
                cause = str(error)  # Such as an unknown host, or a certificate that is not trusted.
            except httpx.TransportError as error:
                cause = type(error).__name__
            else:
                if response.status_code != 429 and not response.is_server_error:
                    return _report(response)
                if response.status_code == 429 and self._retries:
                    self._pause(10)
                    continue
                cause = f"status {response.status_code}"
            if not self._retries:
                raise Unavailable("no_answer", f"Papilla does not answer ({cause}).")
            if (pause_s := next(pauses, None)) is None:
                raise Unavailable(
                    "no_answer", f"Papilla does not answer ({cause}). Run this again to resume."
                )
            self._pause(pause_s)

    def _pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise CancelledError


def _report(response: httpx.Response) -> Any:
    media_type = response.headers.get("content-type", "")
    if (
        response.is_success
        and "json" in media_type
        and _PAPILLA_KEYS & {*(report := response.json())}
    ):
        return report | {"request_id": response.headers.get("x-request-id", "")}
    status, problem = response.status_code, response.json() if "problem+json" in media_type else {}
    if not str(problem.get("type")).startswith("urn:papilla:") or status in (404, 405):
        raise Unavailable(
            "not_papilla",
            f"The server that answered (status {status}) is not Papilla. Check --url.",
        )
    if status in (401, 403):
        raise NotAuthenticated("invalid_key", problem["detail"])
    if status == 408 or problem["code"] == "incomplete_request":
        raise Unavailable("no_answer", problem["detail"])
    raise InvalidInput("refused", problem["detail"])


def _refusals(name: str, report: Any) -> Iterator[str]:
    for row in report["rows"]:
        if row["outcome"] == "refused":
            place = ", ".join(filter(None, [name, row["file"], row["row"] and f"row {row['row']}"]))
            yield f"{place}: {' '.join(fault['detail'] for fault in row['faults'])}"
    if report.get("failure"):
        yield f"{name}: {report['failure']}"
