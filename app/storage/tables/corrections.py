"""The tables of corrections to exams, of each exam's changes, and of merges of patients."""

from uuid import UUID

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.storage.base import Base, ClinicOwned, CreatedAt, Id, Json, json_column, owner
from app.storage.json_shapes import MergedRecord
from app.storage.tables.clinics import Actor
from app.storage.tables.patients import PatientAlias, PatientEye
from app.storage.tables.submissions import Layer


class Correction(Layer, Base):
    """A person's corrections to an exam's inputs. Corrections override values from devices."""

    __tablename__ = "corrections"


class Change(ClinicOwned, Base):
    """Who changed an exam, when and why.

    `before` and `after` hold the old and new value of each changed input or flag, by its name.
    """

    __tablename__ = "exam_changes"

    id: Mapped[Id]
    exam_id: Mapped[UUID] = owner("exams", index=True)
    actor_id: Mapped[UUID] = mapped_column(ForeignKey("actors.id"))
    reason: Mapped[str]
    before: Mapped[Json]
    after: Mapped[Json]
    created_at: Mapped[CreatedAt]

    actor: Mapped[Actor] = relationship(lazy="joined", innerjoin=True)


class MergeRow(ClinicOwned, Base):
    """An undoable merge of two patients. `number_id` is the deleted patient's record number."""

    __tablename__ = "merges"

    number_id: Mapped[UUID] = owner("patient_aliases", primary_key=True)
    before: Mapped[MergedRecord] = json_column()
    created_at: Mapped[CreatedAt]

    number: Mapped[PatientAlias] = relationship(lazy="joined", innerjoin=True)


class Misfiling(ClinicOwned, Base):
    """A note that an exam was once filed under the wrong patient, and under which of their eyes."""

    __tablename__ = "misfilings"

    exam_id: Mapped[UUID] = owner("exams", primary_key=True)
    filing: Mapped[int] = mapped_column(primary_key=True)
    eye_id: Mapped[UUID] = owner("eyes", index=True)

    eye: Mapped[PatientEye] = relationship(lazy="joined", innerjoin=True)
