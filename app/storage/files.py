"""Uploaded bytes. An exam's file is that of the submission which made it."""

import io
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO
from uuid import UUID

from sqlalchemy import bindparam, select

from app.domain.errors import no_such
from app.storage.database import Database, Session
from app.storage.tables import FilePart, SentExam, Submission

_PART_BYTES = 2**20
_PART = select(FilePart.data).filter_by(
    submission_id=bindparam("of"), position=bindparam("position")
)


def store(session: Session, submission: Submission, file: BinaryIO) -> None:
    for position in count():
        if not (data := file.read(_PART_BYTES)):
            break
        session.insert_all(
            FilePart, [{"submission_id": submission.id, "position": position, "data": data}]
        )
    submission.file_bytes = file.tell()


def is_same(session: Session, submission: Submission, path: Path) -> bool:
    own = select(FilePart.data).filter_by(submission_id=submission.id).order_by(FilePart.position)
    is_as_long = submission.file_bytes == path.stat().st_size
    return is_as_long and b"".join(session.scalars(own)) == path.read_bytes()


def source_of(session: Session, exam_id: UUID) -> Submission:
    return session.require(SentExam, "exam", exam_id=exam_id, position=0).submission


def parts(db: Database, submission: Submission) -> Iterator[bytes]:
    """Yields the file in parts. No connection is held between them, as the reader may be slow."""
    for position in range(-(-(submission.file_bytes or 0) // _PART_BYTES)):
        with db.read(submission.clinic_id) as session:
            if (data := session.scalar(_PART, {"of": submission.id, "position": position})) is None:
                raise no_such("exam")
        yield data


def whole(db: Database, submission: Submission) -> bytes:
    # A buffer that grew in steps would leave its earlier copies in the worker's memory.
    with io.BytesIO(bytes(submission.file_bytes or 0)) as buffer:
        buffer.writelines(parts(db, submission))
        return buffer.getvalue()
