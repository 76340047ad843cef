"""Collecting new exams, so that those of one imported table are inserted together."""

from collections import defaultdict
from datetime import UTC
from uuid import UUID, uuid4

from app.domain.exam import Status
from app.domain.eye import Eye
from app.domain.job import Queue
from app.storage import jobs
from app.storage.base import Json
from app.storage.database import Session
from app.storage.register import Register
from app.storage.tables import ExamRow, PatientAlias, SentExam

_AS_SENT = (
    "request_sha256",
    "side",
    "acquired_at",
    "time_as_sent",
    "content_sha256",
    "amends",
    "inputs",
)


class NewExams:
    def __init__(self, session: Session, people: Register) -> None:
        self._session, self._people = session, people
        self._exams: list[Json] = []
        self._layers: list[Json] = []
        self._contents = defaultdict[tuple[object, ...], set[str]](set)

    def add(self, columns: Json, sent: SentExam, number: PatientAlias, submission_id: UUID) -> UUID:
        """Adds a new exam under the patient, eye and time it was sent with. Returns its id."""
        layer = {name: getattr(sent, name) for name in _AS_SENT}
        exam = {
            "id": uuid4(),
            "eye_id": self._people.eye_id(number.patient_id, Eye(layer["side"])),
            "status": Status.QUEUED,
            "acquired_at": layer["acquired_at"],
            "acquired_on": layer["acquired_at"].date(),
            "content_sha256": layer["content_sha256"],
        }
        links = {"exam_id": exam["id"], "number_id": number.id, "submission_id": submission_id}
        self._exams.append(columns | exam)
        self._layers.append(layer | links | {"position": 0})
        self._contents[_filing(sent, number)].add(layer["content_sha256"])
        exam_id: UUID = exam["id"]
        return exam_id

    def may_hold(self, sent: SentExam, number: PatientAlias) -> bool:
        """True if the incoming exam might repeat or correct one waiting in this batch."""
        contents = self._contents.get(_filing(sent, number), set())
        return bool(contents) and (sent.amends or sent.content_sha256 in contents)

    def save(self, queue: Queue) -> None:
        """Inserts the new exams and their new patients, and queues the exams to be scored."""
        self._people.save()
        self._session.insert_all(ExamRow, self._exams)
        self._session.insert_all(SentExam, self._layers)
        jobs.queue_eyes(self._session, [exam["eye_id"] for exam in self._exams], queue)


def _filing(sent: SentExam, number: PatientAlias) -> tuple[object, ...]:
    return number.patient_id, sent.side, sent.acquired_at.astimezone(UTC)
