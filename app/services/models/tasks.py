"""The data for the Models web page: a clinic's models grouped by task, and exam counts."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from sqlalchemy import func, select

from app.domain.access import Caller
from app.domain.errors import Conflict
from app.domain.exam import Kind, Status
from app.services.models import catalog, management
from app.services.models.management import ModelSummary
from app.services.runtime.context import Context
from app.storage.tables import ExamRow, EyeHistory, Job, Result

_SCORE_EXAMS = {"topography", "diagnosis", "severity", "rim", "field_norms"}


@dataclass(frozen=True)
class Task:
    """A group of models that do the same job on the same kinds of exam.

    An exam is scored by the first `active` model that can score it.
    """

    kind: str
    reads: tuple[Kind, ...]
    active: list[ModelSummary]
    inactive: list[ModelSummary]

    @property
    def scores_exams(self) -> bool:
        """True for models that score single exams; false for those that work on eyes' histories."""
        return self.kind in _SCORE_EXAMS

    @property
    def in_use(self) -> str:
        return " ".join(model.version for model in self.active)

    def among(self, by_kind: Counter[str]) -> int:
        return sum(by_kind[kind] for kind in self.reads)


@dataclass(frozen=True)
class Workload:
    """How many exams each model has scored, and how many exams and eyes await an update."""

    exams: Counter[str]
    by_version: Counter[str]
    waiting: Counter[str]
    histories_waiting: int


def list_all(context: Context, caller: Caller) -> list[Task]:
    with context.db.read(caller.clinic_id) as session:
        first = [bundle.version for bundle in catalog.serving(session).own]
    every = management.list_all(context, caller).items
    groups = defaultdict[tuple[str, tuple[Kind, ...]], list[ModelSummary]](list)
    for model in every:
        groups[model.kind, model.reads].append(model)

    def rank(model: ModelSummary) -> int:
        return [*first, model.version].index(model.version)

    return [
        Task(*key, sorted((m for m in own if m.active), key=rank), [m for m in own if not m.active])
        for key, own in groups.items()
    ]


def require_unchanged(context: Context, caller: Caller, version: str, in_use: str) -> None:
    """Raises `Conflict` if the active models are not those that the user's page showed."""
    for task in list_all(context, caller):
        if task.in_use != in_use and version in (m.version for m in task.active + task.inactive):
            raise Conflict(
                "changed_meanwhile",
                "Someone has changed the models in use since you opened this page. Reload it.",
            )


def workload(context: Context, caller: Caller) -> Workload:
    alike = ExamRow.kind, ExamRow.to_rescore, Result.model_versions
    done = select(*alike, func.count()).join(ExamRow.result).where(ExamRow.status == Status.DONE)
    exams, by_version, waiting = Counter[str](), Counter[str](), Counter[str]()
    with context.db.read(caller.clinic_id) as session:
        for kind, is_waiting, versions, count in session.execute(done.group_by(*alike)):
            exams[kind] += count
            waiting[kind] += count * is_waiting
            by_version.update(dict.fromkeys(versions.split(), count))
        is_outdated = EyeHistory.method != catalog.serving(session).for_histories().method
        queued = select(func.count(Job.id)).join(EyeHistory, EyeHistory.eye_id == Job.subject_id)
        return Workload(
            exams, by_version, waiting, session.scalars(queued.where(is_outdated)).one()
        )
