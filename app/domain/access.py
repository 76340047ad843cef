"""Who is calling, and what they may do."""

from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID
from zoneinfo import ZoneInfo

from app.domain.errors import NotPermitted


class Scope(StrEnum):
    UPLOAD = "upload"
    READ = "read"
    REVIEW = "review"
    ADMIN = "admin"


class ActorKind(StrEnum):
    KEY = "key"
    EHR = "ehr"


@dataclass(frozen=True)
class Caller:
    """The actor behind a request."""

    clinic_id: UUID
    actor_id: UUID
    scopes: frozenset[Scope]
    timezone: str
    catalog_revision: int

    @property
    def today(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date()

    def may(self, scope: Scope) -> bool:
        return bool(self.scopes & {scope, Scope.ADMIN})

    def require(self, *any_of: Scope) -> None:
        if not any(map(self.may, any_of)):
            raise NotPermitted("missing_scope", f"This needs a key with the {any_of[0]} scope.")
