"""Imports the exams in any supported file or zip. A bad row or file does not stop the others."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from pathlib import Path

from app.domain import names
from app.domain.access import Caller
from app.domain.errors import Conflict, InvalidInput, TooLarge
from app.domain.eye_facts import FactsRow
from app.domain.inputs.filing import Filing, trimmed
from app.domain.inputs.imports import CellFault, ImportedRow, ImportForm, Outcome
from app.domain.inputs.limits import MAX_EXAMS, require_within_limit
from app.domain.inputs.parsing import is_plain, parse_inputs
from app.domain.inputs.scans import UploadInputs
from app.domain.job import Queue
from app.domain.naming import Naming
from app.formats.archives import Member, size_limit
from app.formats.contents import Family, family_of, head_of
from app.formats.errors import invalid_table, unreadable
from app.formats.found import Found
from app.formats.grids.height_maps import require_map_format
from app.formats.tables.manifest import Entry
from app.services.access import clinics
from app.services.history import eye_facts
from app.services.intake import reading, submissions, uploads
from app.services.intake.submissions import Arrival, Receipt, Taken
from app.services.runtime import spool
from app.services.runtime.context import Context
from app.services.runtime.processes import Pool
from app.storage.base import now
from app.storage.database import Session

_EXAMS_AT_ONCE = 250
"""How many exams an import stores per transaction: few enough not to delay other writers."""

_FEW_EXAMS, _SMALL_BYTES = 50, 64 * 1024
REFUSALS = InvalidInput, TooLarge, Conflict


@dataclass(frozen=True)
class Item:
    """One row of an import. `refused` is the report entry to use if the row cannot be stored."""

    refused: ImportedRow
    arrival: Arrival | None = None
    facts: FactsRow | None = None

    @classmethod
    def of(cls, found: Found, timezone: str, file: str | None = None) -> "Item":
        number = found.stated.get("patient_id")
        known = trimmed(number)[:128] if isinstance(number, str) and is_plain(number) else None
        refused = ImportedRow(found.row, Outcome.REFUSED, patient_id=known, file=file)
        if found.is_only_facts and found.facts:
            return cls(refused, facts=found.facts)
        if isinstance(checked := found.checked(timezone), tuple):
            return cls(replace(refused, faults=checked))
        return cls(refused, Arrival(checked, amends=found.amends), found.facts)


@dataclass(frozen=True)
class _Read:
    """The parsed contents of one imported file: its exams, its unused columns and its encoding."""

    count: int
    items: Iterable[Item]
    ignored: Sequence[str] = ()
    encoding: str | None = None


@dataclass(frozen=True)
class Step:
    """The outcome of one batch of an import, and the place at which the import would resume."""

    rows: list[ImportedRow]
    member: int
    exams: int
    progress: float
    ignored_columns: list[str]
    encoding: str | None


def import_scan(
    context: Context, caller: Caller, sent: Mapping[str, object], path: Path
) -> list[Receipt]:
    """Stores the exams in one scan file directly, with no import job."""
    found = uploads.arrivals(context, caller, _scan_fields(sent), path)
    return submissions.submit(context, caller, found)


def _scan_fields(sent: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in sent.items() if name in UploadInputs.model_fields}


def is_large(head: bytes, file_bytes: int) -> bool:
    """True for a table or zip so large that it is parsed in the process pool for big imports."""
    return file_bytes > _SMALL_BYTES and family_of(head) in (Family.TEXT, Family.ZIP)


def require_importable_size(path: Path) -> None:
    require_within_limit(path.stat().st_size, size_limit(head_of(path)))


class Import:
    """Reads one uploaded file or zip, and stores its exams in batches.

    The `record` callback saves progress inside each batch's transaction. `erased` lists patients
    who were erased while the import was waiting or running. Their rows are refused.
    """

    def __init__(
        self,
        context: Context,
        caller: Caller,
        sent: Mapping[str, object],
        record: Callable[[Session, Step], None] | None = None,
        erased: Sequence[Naming] = (),
    ) -> None:
        self._erased = erased
        self._context, self._caller, self._record = context, caller, record
        self.options = parse_inputs(ImportForm, sent)
        self._scan_fields = _scan_fields(sent)
        self._exams, self._dry_run_hashes = 0, dict[int, str]()
        self._birth_date: date | None = None
        self._patient_cells: dict[str, str] = {}

    def steps(self, path: Path, after: tuple[int, int] = (0, 0)) -> Generator[Step, None, None]:
        """Imports a file batch by batch, starting at `after`. Raises if the whole file is bad."""
        with spool.folder() as folder:
            members = self._members(path, folder)
            for index, member in islice(enumerate(members), after[0], None):
                read = self._read(member, folder, is_only_file=len(members) == 1)
                done = after[1] if index == after[0] else 0
                items = map(self._vetted, islice(read.items, done, None))
                ignored = [t for t in read.ignored if not any(e.is_in(t) for e in self._erased)]
                while batch := list(islice(items, _EXAMS_AT_ONCE)):
                    place = _Place(index, done, read.count, len(members), ignored, read.encoding)
                    queue = self._queue_of(max(self._exams, len(members)), batch)
                    yield from self._store_batch(batch, place, queue)
                    done += len(batch)

    def items(self, path: Path) -> Generator[tuple[Item, Sequence[str]], None, None]:
        """Yields (row, names of the ignored columns) for each row of a file. Stores nothing."""
        with spool.folder() as folder:
            members = self._members(path, folder)
            for member in members:
                read = self._read(member, folder, is_only_file=len(members) == 1)
                yield from ((self._vetted(item), read.ignored) for item in read.items)

    def _members(self, path: Path, folder: Path) -> list[Member]:
        require_importable_size(path)
        if family_of(head_of(path)) is not Family.ZIP:
            return [Member(None, path)]
        given = path, folder, self.options
        return self._readers_of(path).run(reading.members, *given, deadline_s=300)

    def _read(self, member: Member, folder: Path, is_only_file: bool) -> _Read:
        named = ImportedRow(None, Outcome.REFUSED, file=member.name)
        try:
            if member.path is None or self._exams >= MAX_EXAMS:
                enough = f"The import has reached {MAX_EXAMS:,} exams. Send this file on its own."
                raise unreadable(member.fault or enough)
            if member.listed is None and (spooled := self._measurements(member.path, folder)):
                for title, cell in spooled.whose.items():
                    if not names.agree(self._patient_cells.setdefault(title, cell), cell):
                        raise invalid_table(_OTHER_PATIENT.format(title))
                self._count_exams(spooled.count)
                zone = self._caller.timezone
                items = (Item.of(found, zone, member.name) for found in spooled.exams())
                return _Read(spooled.count, items, spooled.ignored_columns, spooled.encoding)
            scans = self._scans(member.path, member.listed, is_only_file)
        except REFUSALS as error:
            if member.name is None:
                raise
            return _Read(1, [Item(replace(named, faults=(CellFault(None, error.detail),)))])
        self._count_exams(len(scans))
        unused = dict.fromkeys(n for a in scans for n in getattr(a.inputs, "unused", None) or ())
        each = [Item(replace(named, patient_id=a.inputs.patient_id), a) for a in scans]
        if listed := member.listed:
            return _Read(len(scans), each, [*listed.ignored, *unused], listed.encoding)
        return _Read(len(scans), each, list(unused))

    def _measurements(self, path: Path, folder: Path) -> reading.Spooled | None:
        family = family_of(head_of(path), self.options.encoding)
        if family in (Family.VOL, Family.BINARY) or "dtype" in self._scan_fields:
            return None
        with self._context.db.read(self._caller.clinic_id) as session:
            system = clinics.identifier_system(session, self._caller)
        given = path, self.options, system, folder / "exams"
        return self._readers_of(path).run(reading.exams, *given, deadline_s=120)

    def _readers_of(self, path: Path) -> Pool:
        context = self._context
        return (
            context.importers if is_large(head_of(path), path.stat().st_size) else context.readers
        )

    def _scans(self, path: Path, listed: Entry | None, is_only_file: bool) -> list[Arrival]:
        sent = self._scan_fields
        if not (is_only_file or reading.has_header(head_of(path))):
            # One map's eye must not be stamped on a whole batch.
            sent = {name: value for name, value in sent.items() if name != "eye"}
            if listed is None:
                require_map_format(head_of(path), self.options.encoding)
                raise unreadable(_UNLISTED)
        return uploads.arrivals(
            self._context, self._caller, {**sent, **(listed.values if listed else {})}, path
        )

    def _count_exams(self, exams: int) -> None:
        self._exams += exams
        is_few = self._exams <= _FEW_EXAMS and not self.options.backfill
        if not self.options.dry_run:
            with self._context.db.read(self._caller.clinic_id) as session:
                queue = Queue.SCORING if is_few else Queue.BACKFILL
                self._context.throttle.count_exams(session, queue, exams)

    def _vetted(self, item: Item) -> Item:
        """Refuses a row if its patient was erased, or if its birth date suggests another person."""
        if item.arrival and self._is_someone_else(item.arrival.inputs):
            text = "This patient id has two different birth dates. Give each person their own id."
            item = Item(replace(item.refused, faults=(CellFault(None, text),)))
        sent = item.arrival.inputs if item.arrival else item.facts or item.refused
        for each in self._erased:
            if each.is_of(sent.patient_id or "", getattr(sent, "patient_name", None)):
                fault = CellFault(None, "This exam's patient was erased after the file was sent.")
                return Item(ImportedRow(item.refused.row, Outcome.REFUSED, faults=(fault,)))
            item = replace(
                item, refused=replace(item.refused, file=each.cleared(item.refused.file))
            )
        return item

    def _is_someone_else(self, exam: Filing) -> bool:
        """True if the rows imported for one patient disagree on the birth date."""
        if exam.patient_id != self.options.patient_id or not exam.birth_date:
            return False
        self._birth_date = self._birth_date or exam.birth_date
        return exam.birth_date != self._birth_date

    def _queue_of(self, exams: int, batch: Sequence[Item]) -> Queue:
        sent = [item.arrival.inputs for item in batch if item.arrival]
        is_backfill = self.options.backfill or all(each.backfill for each in sent)
        return Queue.BACKFILL if is_backfill or exams > _FEW_EXAMS else Queue.SCORING

    def _store_batch(self, batch: list[Item], place: "_Place", queue: Queue) -> list[Step]:
        """Stores a batch of exams. A refused batch is halved until the bad exam is found."""
        try:
            steps = [self._attempt(batch, place, queue)]
        except REFUSALS as error:
            if not batch[1:]:
                refused = replace(batch[0].refused, faults=(CellFault(None, error.detail),))
                return [self._attempt([Item(refused)], place, queue)]
            half = len(batch) // 2
            steps = self._store_batch(batch[:half], place, queue)
            steps += self._store_batch(batch[half:], replace(place, done=place.done + half), queue)
        return steps

    def _attempt(self, batch: list[Item], place: "_Place", queue: Queue) -> Step:
        arrivals, is_dry = [item.arrival for item in batch if item.arrival], self.options.dry_run
        facts, sent_at = [item.facts for item in batch if item.facts], now()

        def step_of(session: Session, taken: Sequence[Taken]) -> Step:
            outcomes, rows = iter(taken), []
            changes = iter(eye_facts.from_a_table(session, self._caller, facts, sent_at))
            for item in batch:
                row = self._row(item, next(outcomes)) if item.arrival else item.refused
                rows.append(_with_facts(row, item.facts, next(changes)) if item.facts else row)
            if self._record and not is_dry:
                self._record(session, place.step(rows))
            return place.step(rows)

        given = self._context, self._caller, arrivals, queue, step_of
        step = submissions.store(*given, dry_run=is_dry, alone=bool(facts))
        if self._record and is_dry:
            with self._context.write(self._caller.clinic_id) as session:
                self._record(session, step)
        return step

    def _row(self, item: Item, taken: Taken) -> ImportedRow:
        assert item.arrival
        outcome, sent = taken.outcome, item.arrival.inputs
        if is_dry_new := self.options.dry_run and taken.is_new:
            outcome = self._dry_run_outcome(item.arrival)
        filing = trimmed(sent.patient_id), sent.eye, taken.acquired_at
        exam_id = None if is_dry_new else taken.exam_id
        return ImportedRow(item.refused.row, outcome, exam_id, *filing, file=item.refused.file)

    def _dry_run_outcome(self, arrival: Arrival) -> Outcome:
        """In a dry run, tells whether a row is new, or repeats or revises an earlier row."""
        sent = arrival.inputs
        same = hash((trimmed(sent.patient_id), sent.eye, sent.acquired_at, arrival.content_sha256))
        earlier, self._dry_run_hashes[same] = self._dry_run_hashes.get(same), arrival.request_sha256
        if earlier is None:
            return Outcome.CREATED
        return Outcome.UNCHANGED if earlier == arrival.request_sha256 else Outcome.REVISED


def _with_facts(row: ImportedRow, facts: FactsRow, has_changed: bool) -> ImportedRow:
    if row.outcome in (Outcome.CREATED, Outcome.REVISED):
        return row
    return replace(
        row, outcome=Outcome.REVISED if has_changed else Outcome.UNCHANGED, eye=facts.eye
    )


@dataclass(frozen=True)
class _Place:
    """Where a batch starts in an import: the file within the zip, and the exam within that file."""

    member: int
    done: int
    count: int
    members: int
    ignored_columns: list[str]
    encoding: str | None

    def step(self, rows: list[ImportedRow]) -> Step:
        done = self.done + len(rows)
        progress = (self.member + done / self.count) / self.members
        place = (self.member, done) if done < self.count else (self.member + 1, 0)
        return Step(rows, *place, progress, self.ignored_columns, self.encoding)


_OTHER_PATIENT = (
    "This table and an earlier one in the zip have different values for {}. They may belong to "
    "different patients. Send each patient's files on their own."
)
_UNLISTED = (
    "The file looks like a height map. List it in a manifest: a CSV in the same zip that gives "
    "each file's patient, eye and date."
)
