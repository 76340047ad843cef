"""Exports a clinic's data for research. Ids become pseudonyms, and dates are shifted."""

import csv
import hmac
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from pathlib import Path
from uuid import UUID

import numpy as np
from sqlalchemy import select

from app.analysis.kinds.topography import Topography
from app.analysis.measurements.measurement import Measurement
from app.domain.access import Caller
from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import Exam, Kind
from app.domain.inputs.filing import device_key
from app.formats.grids.height_maps import read_height_map
from app.reports import presenters, wording
from app.reports import research_tables as tables
from app.reports.measures import described
from app.services.access import audit
from app.services.history import histories
from app.services.runtime.context import Context
from app.storage import care, exams, files, patients
from app.storage.tables import Clinic, ExamRow, Patient

Rows = Iterator[tuple[str, Mapping[str, object]]]
_OLDEST = 90
_TEST_SETTINGS = "signal_quality", "circle_mm", "circle_deg", *wording.RATES


@dataclass(frozen=True)
class _Disguise:
    """Makes an export's pseudonyms and date shifts, from a secret that stays in the database."""

    key: bytes

    def name(self, what: str, value: object) -> str:
        return f"{what}-{self._digest(what, value)[:8].hex()}" if value else ""

    def words(self, what: str, text: str | None, vocabulary: str) -> str:
        known = " ".join(tables.known_words(text or "", vocabulary))
        return known or self.name(what, device_key(text))

    def day(self, patient_id: UUID, day: date | None) -> date | None:
        return day and day - timedelta(31 + int.from_bytes(self._digest("shift", patient_id)) % 300)

    def _digest(self, what: str, value: object) -> bytes:
        return hmac.digest(self.key, f"{what} {value}".encode(), "sha256")


def export(context: Context, caller: Caller, folder: Path, study: str = "") -> int:
    """Writes a clinic's research export into a new folder, and returns the number of patients.

    If it fails part-way, no folder is left behind.
    """
    if folder.exists() and any(folder.iterdir()):
        raise Conflict("not_empty", f"The folder {folder} is not empty. Export to a new folder.")
    with context.write(caller.clinic_id, alone=True) as session:
        clinic = session.get_one(Clinic, caller.clinic_id)
        clinic.export_secret = clinic.export_secret or secrets.token_hex(32)
        disguise = _Disguise(hmac.digest(clinic.export_secret.encode(), study.encode(), "sha256"))
        everyone = session.scalars(select(Patient.id)).all()
        if everyone:
            audit.record(session, caller, "patient.exported", everyone)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".papilla-", dir=folder.parent) as parent:
        (partial := Path(parent, "export")).mkdir(0o700)
        (partial / "maps").mkdir()
        writer = _Writer(context, disguise, partial)
        # In the pseudonyms' order, since the order of arrival could tell who is who.
        ordered = sorted(everyone, key=lambda each: disguise.name("patient", each))
        _write(partial, (row for each in ordered for row in writer.patient(caller, each)))
        partial.replace(folder.resolve())
    return len(everyone)


def _write(folder: Path, rows: Rows) -> None:
    columns = {**tables.DICTIONARY, "dictionary": dict.fromkeys(("table", "column", "meaning"), "")}
    with ExitStack() as stack:
        writers, names = {}, set[str]()
        for table, own in columns.items():
            path = folder / f"{table}.csv"
            file = stack.enter_context(path.open("w", encoding="utf-8", newline=""))
            writers[table] = csv.DictWriter(file, list(own), extrasaction="ignore")
            writers[table].writeheader()
        for table, row in rows:
            writers[table].writerow(row)
            if table == "values":
                names.add(str(row["name"]))
        for name in sorted(names):
            meaning, unit = described(name)
            writers["value_names"].writerow({"name": name, "meaning": meaning, "unit": unit})
        for table, own in tables.DICTIONARY.items():
            for column, meaning in own.items():
                entry = {"table": f"{table}.csv", "column": column, "meaning": meaning}
                writers["dictionary"].writerow(entry)


@dataclass(frozen=True)
class _Writer:
    context: Context
    disguise: _Disguise
    folder: Path

    def patient(self, caller: Caller, patient_id: UUID) -> Rows:
        with self.context.db.snapshot(caller.clinic_id) as session:
            if (patient := session.first(Patient, id=patient_id)) is None:
                return
            name = {"patient": self.disguise.name("patient", patient_id)}
            yield "patients", name | {"sex": patient.sex}
            is_old = _reaches_oldest(exams.of_patient(session, patient_id))
            for eye in patients.eyes(session, patient_id):
                history = histories.view(session, eye, rows := exams.of_eye(session, eye.id))
                own, is_current = name | {"eye": eye.side}, history.up_to_date
                status = history.progression.status if is_current else None
                yield "eyes", own | {"progression": status, "target_iop_mmhg": eye.target_iop_mmhg}
                for found in history.progression.findings if is_current else ():
                    yield "losses", own | self._with_shifted_dates(patient_id, vars(found))
                for row, flags in zip(rows, history.exams, strict=True):
                    age = _age(row)
                    # An earlier age and the days between would give the later age away.
                    shown = (_OLDEST if age and age >= _OLDEST else None) if is_old else age
                    known = own | {"noisy": flags.noisy, "age_years": shown}
                    yield from self._exam(row, known)
            for given in care.treatments_of(session, patient_id)[::-1]:
                what = {"name": self.disguise.words("treatment", given.name, tables.TREATMENTS)}
                yield "treatments", self._with_shifted_dates(patient_id, vars(given)) | name | what

    def _with_shifted_dates(self, patient_id: UUID, row: Mapping[str, object]) -> dict[str, object]:
        return {
            k: self.disguise.day(patient_id, v) if isinstance(v, date) else v
            for k, v in row.items()
        }

    def _exam(self, row: ExamRow, known: Mapping[str, object]) -> Rows:
        exam, inputs, hide = exams.view(row), exams.inputs_of(row), self.disguise
        name, found, field = {"exam": hide.name("exam", row.id)}, exam.assessment, exam.visual_field
        stated = {
            "day": hide.day(row.eye.patient_id, row.acquired_on),
            "device": hide.name("device", device_key(exam.device)),
            "operator": hide.name("operator", device_key(exam.operator)),
            "manufacturer": hide.words("maker", exam.manufacturer, tables.MAKERS),
            "strategy": hide.words("strategy", exam.strategy, tables.STRATEGIES),
            "method": hide.words("method", exam.method, tables.METHODS),
            "grid": field and field.grid,
            "category": found and found.category,
            "probability": found and found.probability,
            "model": found and found.model and found.model.version,
            "quality": exam.quality and exam.quality.verdict,
            "quality_findings": exam.quality and " ".join(f.code for f in exam.quality.findings),
            **exam.model_dump(include={"kind", "stimulus_size", "label", "excluded", "baseline"}),
        }
        saved = self._map(row, inputs, name["exam"]) if isinstance(inputs, Topography) else {}
        yield "exams", {**name, **known, **stated, **saved}
        yield from (("values", name | each) for each in _values(exam, inputs))
        for point in field.points if field else ():
            yield "field_points", name | asdict(point)
        profile = getattr(inputs, "rnfl_profile_um", None) or ()
        for n, um in enumerate(profile):
            yield "rnfl_profiles", {**name, "degrees": round(360 * n / len(profile), 3), "um": um}

    def _map(self, row: ExamRow, inputs: Topography, name: str) -> dict[str, object]:
        """Exports only a disc scan's height map, since the uploaded file may name the patient."""
        data = files.of_exam(self.context.db, row)
        try:
            scan = read_height_map(data, inputs)
        except InvalidInput:
            return {}
        np.save(self.folder / (path := f"maps/{name}.npy"), scan.heights_um.astype(np.float32))
        return {"map": path, "pixel_x_um": scan.pixel_x_um, "pixel_y_um": scan.pixel_y_um}


def _age(row: ExamRow) -> float | None:
    return exams.age_of(row) or exams.age_from_the_record(row)


def _reaches_oldest(rows: list[ExamRow]) -> bool:
    """Tells whether the patient is over 89 at their last exam, so that ages must be hidden."""
    last = max((row.acquired_on for row in rows), default=date.min)
    ages = ((_age(row), (last - row.acquired_on).days / 365.25) for row in rows)
    return any(age + years >= _OLDEST for age, years in ages if age)


def _values(exam: Exam, inputs: object) -> Iterator[dict[str, object]]:
    sent: Mapping[str, object] = {}
    if isinstance(inputs, Measurement):
        settings = {name: getattr(inputs, name) for name in _TEST_SETTINGS}
        sent = {**inputs.standard_values, **settings}
    indices = presenters.of(Kind.VISUAL_FIELD).reported(exam, {})
    stereometry = exam.stereometry.values if exam.stereometry else {}
    computed = {**(exam.morphology or {}), **stereometry, **indices}
    for source, values in (("device", sent), ("papilla", computed)):
        for name, value in values.items():
            if value is not None:
                yield {"source": source, "name": name, "value": value}
