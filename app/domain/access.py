"""The callers of Papilla's API and pages, and the permissions that they hold."""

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
    PERSON = "person"
    EHR_USER = "ehr_user"
    OPERATOR = "operator"


class Role(StrEnum):
    """A person's role in a clinic: technician, clinician or admin, in order of rising access."""

    TECHNICIAN = "technician"
    CLINICIAN = "clinician"
    ADMIN = "admin"

    @property
    def scopes(self) -> list[Scope]:
        extra = {Role.CLINICIAN: [Scope.REVIEW], Role.ADMIN: [Scope.REVIEW, Scope.ADMIN]}
        return [Scope.UPLOAD, Scope.READ, *extra.get(self, [])]


def today_in(timezone: str) -> date:
    return datetime.now(ZoneInfo(timezone)).date()


@dataclass(frozen=True)
class Caller:
    """The person, API key or EHR that made a request, with its clinic and permissions.

    `only_patient` is set for a user who came by a CDS Hooks card's link, and may see no one else.
    """

    clinic_id: UUID
    actor_id: UUID
    scopes: frozenset[Scope]
    timezone: str
    catalog_revision: int
    kind: ActorKind
    name: str
    only_patient: UUID | None = None

    @property
    def today(self) -> date:
        return today_in(self.timezone)

    def may(self, scope: Scope) -> bool:
        return bool(self.scopes & {scope, Scope.ADMIN})

    def require(self, *any_of: Scope) -> None:
        if not any(map(self.may, any_of)):
            role = next(role for role in Role if any_of[0] in role.scopes)
            is_a_person = self.kind in (ActorKind.PERSON, ActorKind.EHR_USER)
            needed = f"the {role} role" if is_a_person else f"a key with the {any_of[0]} scope"
            raise NotPermitted(
                "missing_scope", f"You are not allowed to do this. It needs {needed}."
            )
