"""Turning labelled exams (cases) into a dataset to train or evaluate a model on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.analysis.case import Case
from app.analysis.measurements.scoring import ADVANCED_BELOW_DB
from app.analysis.topography.features import extract
from app.analysis.topography.rim import AGE
from app.domain.errors import InvalidInput
from app.domain.inputs.measurements import MD
from app.domain.models.table import Table
from app.training.dataset import DIAGNOSES, GRADES, Dataset, number_patients

_LEAST_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Cohort:
    """A training dataset, the exam that each row came from, and the number of unusable exams."""

    data: Dataset
    cases: list[Case]
    unusable: int

    @classmethod
    def of_discs(cls, cases: Sequence[Case]) -> "Cohort":
        kept = [case for case in cases if case.disc]
        rows = [extract(case.disc).row for case in kept if case.disc]
        table = Table.stacked(rows) if rows else Table((), np.empty((0, 0)))
        return cls._of(table, kept, len(cases), graded=False)

    @classmethod
    def of_values(cls, cases: Sequence[Case], names: Sequence[str], *, graded: bool) -> "Cohort":
        """Builds a dataset from the named measurements of each exam.

        If `graded` is true, the two classes are early and advanced glaucoma. Only glaucoma eyes
        with a mean deviation are then kept.
        """
        cases = [case for case in cases if not graded or (case.glaucoma and MD in case.values)]
        kept = [case for case in cases if case.usable and all(n in case.values for n in names)]
        values = np.array([[case.values[name] for name in names] for case in kept], dtype=float)
        table = Table(tuple(names), values.reshape(len(kept), len(names)))
        return cls._of(table, kept, len(cases), graded=graded)

    @classmethod
    def _of(cls, table: Table, kept: list[Case], total: int, *, graded: bool) -> "Cohort":
        """Builds the dataset. Adds age and MD columns, which feature selection and reports need."""
        extra = [name for name in (AGE, MD) if name not in table.names]
        columns = ([case.values.get(name, np.nan) for case in kept] for name in extra)
        table = Table((*table.names, *extra), np.column_stack([table.values, *columns]))
        positive = [c.values[MD] < ADVANCED_BELOW_DB if graded else c.glaucoma for c in kept]
        patients = number_patients([case.patient_id for case in kept])
        classes = GRADES if graded else DIAGNOSES
        data = Dataset(table, np.array(positive, dtype=bool), patients, classes)
        return cls(data, kept, total - len(kept))


def present_in_most(cases: Sequence[Case], names: Sequence[str]) -> list[str]:
    usable = [case for case in cases if case.usable]
    counts = Counter(name for case in usable for name in case.values)
    return [name for name in names if counts[name] >= max(_LEAST_SHARE * len(usable), 1)]


def without_repeats(cases: Sequence[Case]) -> list[Case]:
    """Drops duplicate exams, and raises if two duplicates disagree on the patient or the label.

    A disc scan counts as a duplicate even under another patient, so that none is in both training
    and test data. Measurements do not, since two patients' values can match by chance.
    """
    seen: dict[tuple[str, str], Case] = {}
    for case in cases:
        first = seen.setdefault((case.fingerprint, "" if case.disc else case.patient_id), case)
        if (first.patient_id, first.glaucoma) != (case.patient_id, case.glaucoma):
            raise InvalidInput(
                "repeated_case",
                f"{first.place} and {case.place} hold the same data, but their patients or labels "
                "differ. Remove or exclude one of the two.",
            )
    return list(seen.values())
