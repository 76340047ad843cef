"""Keys that find a patient by part of a number or name, and indexes for the worklist's orders."""

from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_FIGURES = {
    "field_rate": "md_db_per_year", "rnfl_rate": "rnfl_um_per_year", "md": "md_db",
    "iop": "-iop_mmhg",
}  # fmt: skip


def upgrade() -> None:
    clinic = sa.ForeignKey("clinics.id", name="fk_search_keys_clinic_id")
    patient = sa.ForeignKey("patients.id", name="fk_search_keys_patient_id", ondelete="CASCADE")
    op.create_table(
        "search_keys",
        sa.Column("clinic_id", sa.Uuid, clinic, nullable=False),
        sa.Column("patient_id", sa.Uuid, patient, nullable=False),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("patient_id", "key", name="pk_search_keys"),
    )
    _fill()
    op.create_index("ix_search_keys_clinic_id_key", "search_keys", ["clinic_id", "key"])
    for name, figure in _FIGURES.items():
        last_if_absent = sa.text(f"coalesce({figure}, 1e9)")
        op.create_index(f"ix_worklist_{name}", "worklist", ["clinic_id", last_if_absent, "eye_id"])
    due = sa.text("coalesce(next_due, '9999-12-31')")
    op.create_index("ix_eyes_due", "eyes", ["clinic_id", due, "id"])


def _fill() -> None:
    connection, keys = op.get_bind(), defaultdict[tuple[object, object], set[str]](set)
    texts = sa.text(
        "SELECT clinic_id, patient_id, folded FROM patient_aliases "
        "UNION ALL SELECT clinic_id, id, folded_name FROM patients WHERE folded_name IS NOT NULL"
    )
    for clinic_id, patient_id, text in connection.execute(texts):
        keys[clinic_id, patient_id] |= {text[k : k + 12] for k in range(0, len(text), 2)}
    if rows := [
        {"clinic": clinic_id, "patient": patient_id, "key": key.encode()}
        for (clinic_id, patient_id), own in keys.items()
        for key in own
    ]:
        connection.execute(
            sa.text("INSERT INTO search_keys VALUES (:clinic, :patient, :key)"), rows
        )
