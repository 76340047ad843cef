"""Uploading the gateway's waiting files. A file is kept until Papilla accepts or refuses it."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import httpx

from app.domain.errors import InvalidInput, PapillaError
from app.domain.inputs.imports import ImportForm
from app.domain.inputs.parsing import parse_inputs
from app.formats.tables.manifest import Entry
from app.services.offline.gateway.outbox import Outbox
from app.services.offline.gateway.refused import Refused
from app.services.offline.sending import Sender

log = logging.getLogger(__name__)

_THREADS, _CHECK_EVERY_S, _LONGEST_DELAY_S = 4, 2, 60
_NOT_FOR_EVERY_FILE = {"patient_id", "eye", "acquired_at", "dry_run"}


def checked_form(fields: Mapping[str, str]) -> dict[str, str]:
    """Validates the `--field` values at start-up, since a wrong one would affect every file."""
    if wrong := sorted(_NOT_FOR_EVERY_FILE & fields.keys()):
        detail = f"--field {wrong[0]} would apply to every file that arrives. Remove that option."
        raise InvalidInput("invalid_fields", detail)
    parse_inputs(ImportForm, fields)
    return dict(fields)


class Forwarder:
    def __init__(
        self, client: httpx.Client, form: dict[str, str], outbox: Outbox, refused: Refused
    ) -> None:
        self._form, self._outbox, self._refused = form, outbox, refused
        self._sender, self._failures = Sender(client, retries=False), Counter[str]()
        self._checking, self._outages = threading.Lock(), 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Uploads files in the background. An interrupted upload is repeated after a restart."""
        for _ in range(_THREADS):
            threading.Thread(target=self._work, daemon=True).start()
        try:
            yield
        finally:
            self._sender.stopping.set()

    def _work(self) -> None:
        self._wait_for_papilla()
        while not self._sender.stopping.is_set():
            if taken := self._outbox.take():
                name, versions = taken
                unsent = [file for file in versions if not self._deliver(name, file)]
                if unsent:
                    self._failures[name] += 1
                else:
                    del self._failures[name]
                delay_s = min(2 ** self._failures[name] - 1, _LONGEST_DELAY_S)
                self._outbox.release(name, unsent, delay_s)

    def _deliver(self, name: str, file: Path) -> bool:
        """Uploads one file, waiting while Papilla is down.

        Returns False after any other failure.
        """
        while not self._sender.stopping.is_set():
            outages = self._outages
            try:
                self._send(name, file)
            except Exception as error:
                self._wait_for_papilla()
                if self._outages > outages:
                    continue
                if not self._failures[name]:
                    number = file.name.partition("-")[0]
                    log.warning(
                        "Uploading file %s failed, and will be tried again. %s",
                        number,
                        _safe_cause(error),
                    )
                return False
            return True
        return False

    def _send(self, name: str, file: Path) -> None:
        if not file.exists():  # A person has taken it out.
            return
        tally = self._sender.send(Entry(None, file, self._form), name)
        self._refused.note_unused(tally.ignored_columns)
        self._refused.drop_beginnings_of(name, file)
        if tally.refused:
            self._refused.add(name, tally.refused, file)
        else:
            file.unlink()
        counts = {"new": tally.sent, "sent_before": tally.skipped, "refused": len(tally.refused)}
        log.info("A file was sent", extra={"facts": counts})

    def _wait_for_papilla(self) -> None:
        """Blocks until Papilla is reachable and accepts the API key. One thread polls at a time."""
        last_cause = None
        with self._checking:
            while not self._sender.stopping.is_set() and (why := self._why_not_reached()):
                if why != last_cause:
                    log.warning(
                        "Uploads are paused, and the files are kept until they resume. %s",
                        last_cause := why,
                    )
                self._sender.stopping.wait(_CHECK_EVERY_S)
            self._outages += bool(last_cause)
        if last_cause and not self._sender.stopping.is_set():
            log.warning("Papilla is reachable again, so uploads have resumed.")

    def _why_not_reached(self) -> str | None:
        try:
            self._sender.check_connection()
        except Exception as error:
            return _safe_cause(error)
        return None


def _safe_cause(error: Exception) -> str:
    """Describes an error for the log, without a library's message, which may quote a file name."""
    if isinstance(error, PapillaError):
        return error.detail
    return f"The error was: {getattr(error, 'strerror', None) or type(error).__name__}."
