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
    positions = select(FilePart.position).filter_by(exam_id=exam_id).order_by(FilePart.position)
    joined = io.BytesIO()
    for position in session.scalars(positions).all():
        joined.write(part(session, exam_id, position))
    return joined.getvalue()
