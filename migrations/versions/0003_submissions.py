"""Actors replace keys, and what was sent is kept apart from what was corrected.

No exam changes. What was sent for it is found by undoing its recorded changes, the latest first.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Json = dict[str, Any]

_REMARKS = "device", "external_id", "age_years", "backfill", "label"
_NOT_INPUTS = {"patient_id", "eye", "acquired_at", "excluded", "baseline", "noisy"}
_PARTNERS = (
    {"pixel_x_um", "pixel_y_um"},
    {"unit", "um_per_count"},
    {"shape", "dtype"},
    {"points", "orientation"},
)
_TIME = sa.DateTime(timezone=True)
_UNIQUE_WITH_KEY = {"devices": [], "idempotency_keys": ["key_sha256"]}


def upgrade() -> None:
    _add_tables()
    for table, column in (("exams", "fingerprint"), ("patient_aliases", "trimmed")):
        op.add_column(table, sa.Column(column, sa.Text()))
    op.add_column("patient_aliases", sa.Column("exact_only", sa.Boolean()))
    op.add_column("exams", sa.Column("twin_id", sa.Uuid()))
    op.create_index("ix_exams_clinic_id_fingerprint", "exams", ["clinic_id", "fingerprint"])
    op.create_index("ix_patient_aliases_trimmed", "patient_aliases", ["trimmed"])
    op.execute(
        "INSERT INTO actors (id, clinic_id, kind, name, secret_sha256, scopes, created_at, "
        "revoked_at) SELECT id, clinic_id, CASE WHEN id IN (SELECT key_id FROM cds_clients) "
        "THEN 'ehr' ELSE 'key' END, prefix, sha256, scopes, created_at, revoked_at FROM api_keys"
    )
    _fill_submissions()
    # An eye keeps one of its history jobs.
    op.execute(
        "DELETE FROM jobs WHERE kind = 'history' AND EXISTS (SELECT 1 FROM jobs AS other "
        "WHERE other.subject_id = jobs.subject_id AND other.id < jobs.id)"
    )
    only: Json = {f"{name}_where": sa.text("kind = 'history'") for name in ("sqlite", "postgresql")}
    op.create_index("one_history_job", "jobs", ["subject_id"], unique=True, **only)
    op.drop_index("ix_exams_request_sha256", "exams")
    with op.batch_alter_table("exams") as exams:
        for column in ("key_id", "request_sha256", "file_bytes"):
            exams.drop_column(column)
    _relink("file_parts", "exam_id", "submission_id", "submissions")
    for table in (
        "audit_events",
        "browser_sessions",
        "cds_clients",
        "exam_changes",
        *_UNIQUE_WITH_KEY,
    ):
        _relink(table, "key_id", "actor_id", "actors")
    op.drop_table("api_keys")


def _link(name: str, table: str, ondelete: str | None = None, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, sa.Uuid(), sa.ForeignKey(f"{table}.id", ondelete=ondelete), **options)


def _add_tables() -> None:
    def add(table: str, *optional: sa.Column[Any], **required: Any) -> None:
        columns = (sa.Column(column, kind, nullable=False) for column, kind in required.items())
        op.create_table(table, _link("clinic_id", "clinics", nullable=False), *optional, *columns)

    add(
        "actors", sa.Column("id", sa.Uuid(), primary_key=True), sa.Column("revoked_at", _TIME),
        sa.Column("secret_sha256", sa.Text(), unique=True),
        kind=sa.Text(), scopes=sa.JSON(), created_at=_TIME, name=sa.Text(),
    )  # fmt: skip
    add(
        "submissions", sa.Column("id", sa.Uuid(), primary_key=True), _link("actor_id", "actors"),
        sa.Column("file_bytes", sa.Integer()), received_at=_TIME,
    )  # fmt: skip

    def layer() -> Iterator[sa.Column[Any]]:
        yield _link("exam_id", "exams", "CASCADE", primary_key=True)
        yield sa.Column("position", sa.Integer(), primary_key=True)
        yield _link("number_id", "patient_aliases", "SET NULL", index=True)

    add("corrections", *layer(), inputs=sa.JSON())
    add(
        "sent_exams", *layer(), sa.Column("request_sha256", sa.Text(), index=True),
        _link("submission_id", "submissions", "CASCADE", nullable=False, index=True),
        side=sa.Text(), acquired_at=_TIME, time_as_sent=sa.Text(), content_sha256=sa.Text(),
        amends=sa.Boolean(), inputs=sa.JSON(),
    )  # fmt: skip


def _relink(table: str, old: str, new: str, target: str) -> None:
    op.alter_column(table, old, new_column_name=new)
    ondelete = "CASCADE" if table in ("file_parts", "browser_sessions") else None
    with op.batch_alter_table(table) as batch:
        batch.drop_constraint(f"fk_{table}_{old}", type_="foreignkey")
        batch.create_foreign_key(f"fk_{table}_{new}", target, [new], ["id"], ondelete=ondelete)
        if (others := _UNIQUE_WITH_KEY.get(table)) is not None:
            batch.drop_constraint("_".join(["uq", table, old, *others]), type_="unique")
            batch.create_unique_constraint("_".join(["uq", table, new, *others]), [new, *others])


def _fill_submissions() -> None:
    (schema := sa.MetaData()).reflect(db := op.get_bind())
    exams, aliases, changes = (
        schema.tables[t] for t in ("exams", "patient_aliases", "exam_changes")
    )
    numbers = {(a.clinic_id, a.external_id): a.id for a in db.execute(sa.select(aliases))}
    for (_, number), alias_id in numbers.items():
        padding = r"[\s\u200b-\u200f\u2060\ufeff]+"
        trimmed = re.sub(f"^{padding}|{padding}$", "", unicodedata.normalize("NFC", number))
        if trimmed not in ("", number):
            db.execute(aliases.update().filter_by(id=alias_id).values(trimmed=trimmed))
    eyes, patients, results = (schema.tables[t] for t in ("eyes", "patients", "results"))
    filed = eyes.c.side, patients.c.external_id.label("number"), schema.tables["clinics"].c.timezone
    query = sa.select(exams, *filed, results.c.verdict, results.c.fingerprint.label("scan"))
    query = query.select_from(
        exams.join(schema.tables["clinics"]).join(eyes, eyes.c.id == exams.c.eye_id)
    )
    query = query.join(patients, patients.c.id == eyes.c.patient_id)
    query = query.outerjoin(results, results.c.id == exams.c.result_id)
    ids = db.scalars(sa.select(exams.c.id)).all()
    for batch in (ids[start : start + 500] for start in range(0, len(ids), 500)):
        rows: dict[str, list[Json]] = {"submissions": [], "sent_exams": [], "corrections": []}
        own = sa.select(changes).where(changes.c.exam_id.in_(batch))
        changed, hashes = db.execute(own.order_by(changes.c.created_at.desc())).all(), []
        for exam in db.execute(query.where(exams.c.id.in_(batch))).all():
            for table, row in _rows(exam, [c for c in changed if c.exam_id == exam.id], numbers):
                rows[table].append(row | {"clinic_id": exam.clinic_id})
            content = _content_sha256(exam, exam.inputs)
            usable = exam.verdict in ("good", "suspect")
            own_print = exam.scan or (content[:12] if _is_distinctive(exam.inputs) else None)
            fingerprint = own_print if usable else None
            hashes.append({"own": exam.id, "content_sha256": content, "fingerprint": fingerprint})
        db.execute(exams.update().filter_by(id=sa.bindparam("own")), hashes)
        for table in filter(rows.get, rows):
            db.execute(schema.tables[table].insert(), rows[table])


def _rows(exam: Any, changes: Sequence[Any], numbers: dict[Any, Any]) -> Iterator[tuple[str, Json]]:
    taken = exam.acquired_at if exam.acquired_at.tzinfo else exam.acquired_at.replace(tzinfo=UTC)
    state = exam.inputs | {name: getattr(exam, name) for name in _REMARKS}
    state |= {"patient_id": exam.number, "eye": exam.side, "acquired_at": taken.isoformat()}
    sent, corrected, resent = [], [], set[str]()
    for change in changes:
        if "inputs" in (before := change.before):
            sent.append((change.id, change.key_id, change.created_at, None, state))
            kept = {name: state.get(name) for name in (*_NOT_INPUTS, *_REMARKS)}
            earlier = kept | {n: before[n] for n in before if n != "inputs"} | before["inputs"]
            resent |= _differing(earlier, state)
        else:
            # What a later repeat overwrote is no longer a correction.
            names = _differing(earlier := state | before, state) - resent - _NOT_INPUTS
            own = {name: state.get(name) for name in names if not name.startswith(".")}
            values = {n[1:]: state["values"].get(n[1:]) for n in names if n.startswith(".")}
            corrected += [(state, own | ({"values": values} if values else {}))] * bool(names)
        state = earlier
    sent.append((exam.id, exam.key_id, exam.received_at, exam.file_bytes, state))
    names = {name for *_, each in sent for name in each} - _NOT_INPUTS

    def layer(position: int, state: Json, inputs: Json) -> Json:
        number_id = numbers.get((exam.clinic_id, state["patient_id"]))
        return {"exam_id": exam.id, "position": position, "number_id": number_id, "inputs": inputs}

    for position, (own_id, actor_id, at, size, state) in enumerate(reversed(sent)):
        submission = {"id": own_id, "actor_id": actor_id, "received_at": at, "file_bytes": size}
        yield "submissions", submission
        taken = datetime.fromisoformat(state["acquired_at"])
        local = taken.astimezone(ZoneInfo(exam.timezone)).replace(tzinfo=None)
        yield "sent_exams", layer(position, state, {name: state.get(name) for name in names}) | {
            "submission_id": own_id, "side": state["eye"], "amends": position > 0,
            "acquired_at": taken.astimezone(UTC), "time_as_sent": local.isoformat(),
            "content_sha256": _content_sha256(exam, state),
            "request_sha256": exam.request_sha256 if position == len(sent) - 1 else None,
        }  # fmt: skip
    for position, (state, own) in enumerate(reversed(corrected)):
        yield "corrections", layer(position, state, own)


def _differing(first: Json, second: Json) -> set[str]:
    """The inputs that differ, with their partners. A value's name starts with a dot."""
    names = {name for name in first | second if first.get(name) != second.get(name)} - {"values"}
    values = (first.get("values") or {}).items() ^ (second.get("values") or {}).items()
    return names.union(*(g for g in _PARTNERS if g & names), (f".{name}" for name, _ in values))


def _content_sha256(exam: Any, inputs: Json) -> str:
    if exam.kind == "topography":
        return str(exam.content_sha256)
    points = sorted((abs(p["x_deg"]), p["y_deg"], p["db"]) for p in inputs["points"])
    values = {name: value for name, value in sorted(inputs["values"].items()) if name != "md_db"}
    content = {"points": points} if points else {"kind": exam.kind, "values": values}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _is_distinctive(inputs: Json) -> bool:
    values = [value for name, value in inputs.get("values", {}).items() if name != "md_db"]
    numbers = [point["db"] for point in inputs.get("points", ())] or values
    return len(numbers) >= 6 and len(set(numbers)) >= 5
