"""Uploaded bytes."""

import io
from itertools import count
from typing import BinaryIO
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.storage.tables import FilePart

PART_BYTES = 2**20


def store(session: Session, exam_id: UUID, file: BinaryIO) -> None:
    for position in count():
        if not (data := file.read(PART_BYTES)):
            return
        session.add(part := FilePart(exam_id=exam_id, position=position, data=data))
        session.flush()
        session.expunge(part)


def part(session: Session, exam_id: UUID, position: int) -> bytes:
    return session.scalars(
        select(FilePart.data).filter_by(exam_id=exam_id, position=position)
    ).one()


def whole(session: Session, exam_id: UUID) -> bytes:
    """A few parts at a time, since a driver may hold several copies of what it fetches."""
    query = select(FilePart.data).filter_by(exam_id=exam_id).order_by(FilePart.position).limit(4)
    joined = io.BytesIO()
    for start in count(0, 4):
        joined.writelines(parts := session.scalars(query.where(FilePart.position >= start)).all())
        if len(parts) < 4:
            break
    return joined.getvalue()
