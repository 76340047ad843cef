"""People, identity providers, shared counters and searchable FHIR resources."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TIME = sa.DateTime(timezone=True)
_COLUMNS: dict[str, dict[str, Any]] = {
    "actors": {
        "identity": sa.Text, "source_id": sa.Uuid, "full_name": sa.Text, "role": sa.Text,
        "password_hash": sa.Text,
    },
    "browser_sessions": {"patient_id": sa.Uuid, "ticket": sa.Boolean},
    "clinics": {"export_secret": sa.Text},
    "exams": {"issued_at": _TIME, "amended": sa.Boolean},
    "eye_histories": {"computed_at": _TIME},
    "eyes": {"published": sa.Text},
    "patients": {"updated_at": _TIME},
    "webhooks": {"disabled_at": _TIME},
}  # fmt: skip


def upgrade() -> None:
    for table, columns in _COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.create_index(
        "ix_actors_identity_clinic_id", "actors", ["identity", "clinic_id"], unique=True
    )
    op.create_table(
        "counters",
        *_required(key=sa.Text, count=sa.Integer, expires_at=_TIME),
        sa.PrimaryKeyConstraint("key", name="pk_counters"),
    )
    _create_for_clinics(
        "identity_providers",
        *_required(settings=sa.JSON, created_at=_TIME),
        sa.Column("fhir_base_url", sa.Text),
        sa.Column("client_secret", sa.Text),
    )
    patient = sa.ForeignKey("patients.id", name="fk_fhir_resources_patient_id", ondelete="CASCADE")
    _create_for_clinics(
        "fhir_resources",
        sa.Column("patient_id", sa.Uuid, patient, nullable=False),
        *_required(type=sa.Text, status=sa.Text, codes=sa.Text, categories=sa.Text),
        *_required(effective_at=_TIME, updated_at=_TIME, version=sa.Integer, content=sa.JSON),
    )
    by_time = (["clinic_id", "type", time, "id"] for time in ("updated_at", "effective_at"))
    for indexed in (["patient_id"], *by_time):
        op.create_index(f"ix_fhir_resources_{'_'.join(indexed)}", "fhir_resources", indexed)
    op.execute(
        "UPDATE exams SET amended = revision > 1, "
        "issued_at = (SELECT max(created_at) FROM results WHERE exam_id = exams.id)"
    )
    patients = sa.table("patients", sa.column("updated_at", _TIME))
    op.execute(patients.update().values(updated_at=datetime.now(UTC)))


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _create_for_clinics(table: str, *columns: sa.Column[Any]) -> None:
    clinic = sa.ForeignKey("clinics.id", name=f"fk_{table}_clinic_id")
    op.create_table(
        table,
        *_required(id=sa.Uuid),
        sa.Column("clinic_id", sa.Uuid, clinic, nullable=False),
        *columns,
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
    )
