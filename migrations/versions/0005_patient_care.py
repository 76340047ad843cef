"""Patients gain a name, treatments and reviews; eyes, an outlook and figures to sort by."""

import unicodedata
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_COLUMNS: dict[str, dict[str, Any]] = {
    "exams": {"patient_name": sa.Text, "sex": sa.Text},
    "patients": {
        "name": sa.Text, "birth_date": sa.Date, "sex": sa.Text, "folded_name": sa.Text,
        "stated": sa.JSON,
    },
    "eye_histories": {"prospects": sa.JSON},
    "patient_aliases": {"folded": sa.Text},
    "eyes": {"target_iop_mmhg": sa.Double, "next_due": sa.Date, "note": sa.Text},
    "worklist": {
        "stage": sa.Text, "md_db": sa.Double, "md_db_per_year": sa.Double,
        "rnfl_um_per_year": sa.Double, "iop_mmhg": sa.Double,
    },
}  # fmt: skip
_AS_TYPED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u2019": "'"})


def upgrade() -> None:
    for table, columns in _COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind()))
    horizon = sa.Column("horizon_age", sa.Integer(), nullable=False, server_default="90")
    op.add_column("clinics", horizon)
    _create_for_eyes(
        "treatments",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("started_on", sa.Date(), nullable=False),
        sa.Column("ended_on", sa.Date()),
    )
    _create_for_eyes(
        "reviews",
        _link("reviews", "actor_id", "actors", None),
        sa.Column("note", sa.Text()),
        sa.Column("target_iop_mmhg", sa.Double()),
        sa.Column("next_due", sa.Date()),
    )
    _fold_numbers()


def _create_for_eyes(table: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        table,
        sa.Column("id", sa.Uuid(), nullable=False),
        _link(table, "clinic_id", "clinics", None),
        _link(table, "eye_id", "eyes", "CASCADE"),
        *columns,
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
    )
    op.create_index(f"ix_{table}_eye_id", table, ["eye_id"])


def _link(table: str, column: str, to: str, on_delete: str | None) -> sa.Column[Any]:
    key = sa.ForeignKey(f"{to}.id", name=f"fk_{table}_{column}", ondelete=on_delete)
    return sa.Column(column, sa.Uuid(), key, nullable=False)


def _fold_numbers() -> None:
    connection, rows = op.get_bind(), []
    for row_id, number in connection.execute(
        sa.text("SELECT id, external_id FROM patient_aliases")
    ):
        letters = unicodedata.normalize("NFKD", number).casefold().translate(_AS_TYPED)
        folded = "".join(each for each in letters if not unicodedata.combining(each))
        rows.append({"id": row_id, "folded": folded})
    if rows:
        connection.execute(
            sa.text("UPDATE patient_aliases SET folded = :folded WHERE id = :id"), rows
        )
