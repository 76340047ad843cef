"""Imports run as jobs, and an exam may have a birth date and an operator."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("exams", sa.Column("birth_date", sa.Date()))
    op.add_column("exams", sa.Column("operator", sa.Text()))
    op.create_table(
        "imports",
        sa.Column("id", sa.Uuid(), nullable=False),
        _link("imports", "clinic_id", "clinics", None),
        _link("imports", "submission_id", "submissions", "CASCADE"),
        sa.Column("form", sa.JSON(), nullable=False),
        sa.Column("dry_run", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("next_file", sa.Integer(), nullable=False),
        sa.Column("next_exam", sa.Integer(), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("counts", sa.JSON(), nullable=False),
        sa.Column("ignored_columns", sa.JSON(), nullable=False),
        sa.Column("failure", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_imports"),
    )
    op.create_table(
        "import_outcomes",
        _link("import_outcomes", "clinic_id", "clinics", None),
        _link("import_outcomes", "import_id", "imports", "CASCADE"),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("file", sa.Text()),
        sa.Column("row", sa.Integer()),
        sa.Column("outcome", sa.Text(), nullable=False),
        _link("import_outcomes", "exam_id", "exams", "CASCADE", nullable=True),
        sa.Column("patient_id", sa.Text()),
        sa.Column("eye", sa.Text()),
        sa.Column("acquired_at", sa.DateTime(timezone=True)),
        sa.Column("faults", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("import_id", "position", name="pk_import_outcomes"),
    )
    op.create_index("ix_imports_submission_id", "imports", ["submission_id"])
    op.create_index("ix_import_outcomes_exam_id", "import_outcomes", ["exam_id"])


def _link(
    table: str, column: str, to: str, on_delete: str | None, nullable: bool = False
) -> sa.Column[Any]:
    key = sa.ForeignKey(f"{to}.id", name=f"fk_{table}_{column}", ondelete=on_delete)
    return sa.Column(column, sa.Uuid(), key, nullable=nullable)
