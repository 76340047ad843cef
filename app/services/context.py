"""What a use case is handed."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.domain.job import Notify, Ticket
from app.storage.database import Database


@dataclass(frozen=True)
class Context:
    db: Database
    notify: Notify

    def wake(self, tickets: Iterable[Ticket]) -> None:
        """Call this after the transaction that added the jobs has committed."""
        for ticket in tickets:
            self.notify(ticket)
