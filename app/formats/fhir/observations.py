"""Reading FHIR Observations of RNFL thickness, pressure, MD and PSD as exams."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from app.domain import names
from app.domain.errors import InvalidInput
from app.domain.eye import Eye, parse_eye
from app.domain.inputs.filing import sex_of
from app.domain.inputs.imports import CellFault
from app.domain.inputs.layers import OF_THE_PATIENT
from app.domain.inputs.measurements import IOP, MD, PSD
from app.formats.fhir import codes
from app.formats.fhir.sent import (
    NOTHING,
    CodeableConcept,
    ObservationOrBundle,
    Reference,
    Resource,
)
from app.formats.found import Contents, Found, with_quadrants_named

_ACCEPTED_STATUSES = {"preliminary", "final", "amended", "corrected"}
_WITHDRAWN_STATUSES = {"entered-in-error", "cancelled"}
_KINDS = {IOP: "tonometry", MD: "visual_field", PSD: "visual_field"}
_BY_SNOMED = {code: name for name, code in codes.INDICES.items()}
_BY_LOINC = codes.RNFL | codes.PRESSURES
_REFERRED_TO = "Bundle", "Patient", "Device", "BodyStructure"
_MOST_UNUSED_NAMES = 200

_Known = Mapping[str | None, Resource]
"""FHIR resources, keyed by the URLs or references that point to them."""


@dataclass(frozen=True)
class Refusal:
    """A FHIR entry that was refused. If `stops_a_request` is true, the whole upload fails too."""

    entry: int
    error: InvalidInput
    stops_a_request: bool


@dataclass(frozen=True)
class Read:
    """The result of reading FHIR resources: exams, refused entries, and codes that were ignored.

    Each exam's `row` is the entry number of the exam's first Observation.
    """

    exams: list[Found] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    unused: dict[str, None] = field(default_factory=dict)


def contents_of(
    sent: Sequence[ObservationOrBundle], system: str, defaults: Mapping[str, Any]
) -> Contents:
    found = read(sent, system, defaults)
    refused = [Found(r.entry, faults=(CellFault(None, r.error.detail),)) for r in found.refusals]
    rows = sorted([*found.exams, *refused], key=lambda each: each.row)
    return Contents(rows, list(found.unused))


def read(sent: Sequence[ObservationOrBundle], system: str, defaults: Mapping[str, Any]) -> Read:
    """Groups FHIR Observations into one exam for each kind, patient, eye, time and device."""
    entries = [pair for each in sent for pair in _entries(each, {})]
    anywhere = _by_address([(None, each) for each, _ in entries])
    found, exams = Read(), defaultdict[tuple[Any, ...], _Exam](_Exam)
    for number, (each, nearby) in enumerate(entries, 1):
        if each and each.resource_type == "Observation":
            observation = _Observation(each, system, ChainMap(nearby, anywhere))
            try:
                observation.add_to(exams, number)
            except InvalidInput as error:
                stops = observation.has_rnfl and each.status not in _WITHDRAWN_STATUSES
                found.refusals.append(Refusal(number, error, stops))
            unused = observation.unused()
        else:
            unused = [each.resource_type] if each and each.resource_type not in _REFERRED_TO else []
        for name in map(names.joined, unused):
            has_room = len(found.unused) < _MOST_UNUSED_NAMES or name in found.unused
            found.unused[name if has_room else "and others"] = None
    has_scans = any(("kind", "oct") in filing for filing in exams)
    found.exams.extend(e.found(dict(filing), defaults, has_scans) for filing, e in exams.items())
    if not (found.exams or found.refusals):
        detail = (
            "No FHIR Observation has a value coded as RNFL thickness, pressure, MD or PSD. Check "
            "the LOINC or SNOMED codes."
        )
        detail += f" Not used: {', '.join([*found.unused][:10])}." * bool(found.unused)
        raise InvalidInput("invalid_fields", detail)
    return found


def _entries(
    sent: ObservationOrBundle | None, nearby: dict[str | None, Resource]
) -> Iterator[tuple[ObservationOrBundle | None, dict[str | None, Resource]]]:
    """Yields each FHIR resource with a lookup of the resources in the same Bundle."""
    if not (sent and sent.entry):
        yield sent, nearby
        return
    own = _by_address([(each.full_url, each.resource) for each in sent.entry])
    for each in sent.entry:
        yield from _entries(each.resource, own)


def _by_address(
    entries: Sequence[tuple[str | None, Resource | None]],
) -> dict[str | None, Resource]:
    """Indexes a FHIR Bundle's resources by the URLs and references that can point to them.

    A reference that fits two different resources resolves to nothing.
    """
    known: dict[str | None, Resource] = {}
    for url, each in entries:
        if each and each.resource_type in _REFERRED_TO[1:]:
            for address in filter(None, (url, each.id and f"{each.resource_type}/{each.id}")):
                known[address] = each if known.get(address, each) == each else NOTHING
    return known


@dataclass
class _Exam:
    entry: int = 0
    amends: bool = False
    values: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    def found(self, filing: dict[str, Any], defaults: Mapping[str, Any], has_scans: bool) -> Found:
        # The import's device and maker describe the OCT, not a pressure sent with the scan.
        of_a_scan = ("manufacturer", "device") if has_scans and filing["kind"] != "oct" else ()
        usual = {name: value for name, value in defaults.items() if name not in of_a_scan}
        filing.pop("reading", None)
        stated = usual | filing | self.details | {"values": with_quadrants_named(self.values)}
        return Found(self.entry, stated, amends=self.amends)


class _Observation:
    def __init__(self, own: ObservationOrBundle, system: str, known: _Known) -> None:
        self._resource, self._system, self._known = own, system, known
        is_ours = codes.OUR_NORMS in own.method.codes(codes.LOCAL)
        self._parts = [
            (part, set() if is_ours or part.value_quantity is None else _meanings(part.code))
            for part in (own, *own.component)
        ]
        self.has_rnfl = any(n not in _KINDS for _, meanings in self._parts for n, _ in meanings)

    def unused(self) -> list[str]:
        is_a_panel = self._resource.component and not self._resource.value_quantity
        unread = [part for part, meanings in self._parts[bool(is_a_panel) :] if not meanings]
        unread += [each for each in self._resource.contained if each.resource_type == "Observation"]
        return [f"Observation {part.code.label()}" for part in unread]

    def add_to(self, exams: defaultdict[tuple[Any, ...], _Exam], entry: int) -> None:
        """Adds all of an Observation's values to `exams`, or raises and adds none."""
        adding: dict[tuple[tuple[Any, ...], str], float] = {}
        values, amends = list(self._values()), self._resource.status in ("amended", "corrected")
        own = self._filing() if values else {}
        details = {k: own.pop(k) for k in OF_THE_PATIENT if k in own}
        for name, eye, value in values:
            stated = {"kind": _KINDS.get(name, "oct"), "eye": eye} | own
            if name == IOP:
                # Two pressures at one time are two exams, unless they are corrections of one.
                stated["reading"] = None if amends else value
                if method := self._resource.method.label():
                    stated["method"] = method
            filing = tuple(stated.items())
            earlier = exams[filing].values.get(name, value) if filing in exams else value
            if not value == earlier == adding.setdefault((filing, name), value):
                raise InvalidInput(
                    "contradiction", f"{name} has two values for one eye and time. Send only one."
                )
        for (filing, name), value in adding.items():
            exam = exams[filing]
            exam.entry, exam.values[name] = exam.entry or entry, value
            exam.details |= details
            exam.amends |= amends

    def _values(self) -> Iterator[tuple[str, Eye, float]]:
        for part, meanings in self._parts:
            if not meanings or (amount := part.value_quantity) is None:
                continue
            if self._resource.status not in _ACCEPTED_STATUSES:
                raise InvalidInput(
                    "invalid_fields",
                    "An Observation's status must be preliminary, final, amended or corrected. To "
                    "withdraw a value, exclude its exam in Papilla.",
                )
            eyes = {eye for _, eye in meanings if eye} | self._sides()
            (name, *others) = {name for name, _ in meanings}
            if others or len(eyes) > 1:
                raise InvalidInput(
                    "contradiction",
                    "The Observation's codes and bodySite disagree on the eye or on what was "
                    "measured. Correct one of them.",
                )
            if not eyes:
                raise InvalidInput(
                    "invalid_fields",
                    f"{name} needs a bodySite that names one eye. If it refers to a BodyStructure, "
                    "send that too.",
                )
            said = (self._resource.code, part.code, self._resource.method)
            if name in (MD, PSD) and any("10-2" in text for c in said for text in c.words()):
                detail = "The MD and PSD of a 10-2 test cannot be used alone. Send its thresholds."
                raise InvalidInput("invalid_fields", detail)
            if amount.value is None or amount.comparator or not (scale := amount.scale_to(name)):
                units = {IOP: "mm[Hg]", MD: "dB", PSD: "dB"}.get(name, "um or mm")
                raise InvalidInput(
                    "invalid_fields",
                    f"{name} needs an exact value, in {units}, with no comparator such as <.",
                )
            yield name, eyes.pop(), round(amount.value * scale, 3)

    def _sides(self) -> set[Eye]:
        site = self._resource.body_site
        structures = [self._target(each.value_reference) for each in site.extension]
        places = [site, *(c for s in structures for c in (s.location, *s.location_qualifier) if c)]
        included = (each for s in structures for each in s.included_structure)
        places += [c for each in included for c in (each.structure, each.laterality)]
        # A code may be an expression: eye, with the laterality right.
        coded = (c for p in places for c in re.findall(r"\d+", " ".join(p.codes(codes.SNOMED))))
        sides = {codes.SIDES[code] for code in coded if code in codes.SIDES}
        for text in (text for place in places for text in place.words()):
            with suppress(ValueError):
                sides.add(parse_eye(text))
        return sides

    def _target(self, link: Reference) -> Resource:
        inside = (each for each in self._resource.contained if f"#{each.id}" == link.reference)
        address = (link.reference or "").split("/_history/")[0]
        return next(inside, self._known.get(address, NOTHING))

    def _filing(self) -> dict[str, Any]:
        own = self._resource
        patient, device = self._target(own.subject), self._target(own.device)
        listed = (
            patient.identifier if isinstance(patient.identifier, tuple) else [patient.identifier]
        )
        identifiers = [*own.subject.identifiers(), *listed]
        numbers = {i.value for i in identifiers if i.system == self._system and i.use != "old"}
        if len(numbers) != 1:
            raise InvalidInput(
                "invalid_fields",
                "The Observation needs exactly one patient id from the clinic's identifier_system "
                "(see /v1/clinic). Put the id in subject.identifier, in a reference such as "
                "Patient?identifier=SYSTEM|ID, or on a Patient in the same Bundle.",
            )
        when = own.effective_date_time or own.effective_instant or own.effective_period.start
        if when and re.fullmatch(r"\d{4}(-\d\d)?", when):
            raise InvalidInput(
                "invalid_fields", "effectiveDateTime lacks the day. Send a full date."
            )
        spellings = sorted(patient.name or (), key=lambda name: name.use != "official")
        filing = {
            "patient_id": numbers.pop(),
            "patient_name": next(
                (n.in_full() for n in spellings if n.use not in ("old", "maiden")), ""
            ),
            **_age(patient.birth_date or "", when or ""),
            "sex": sex_of(patient.gender),
            "acquired_at": when,
            "device": next((each.name for each in device.device_name), own.device.display),
            "manufacturer": device.manufacturer,
        }
        return {name: value for name, value in filing.items() if value}


def _meanings(code: CodeableConcept) -> set[tuple[str, Eye | None]]:
    """Translates a FHIR concept's codes to Papilla's measurements, each with any eye."""
    found: set[tuple[str, Eye | None]] = {
        _BY_LOINC[each] for each in code.codes(codes.LOINC) if each in _BY_LOINC
    }
    return found | {(_BY_SNOMED[c], None) for c in code.codes(codes.SNOMED) if c in _BY_SNOMED}


def _age(born: str, when: str) -> dict[str, Any]:
    """Returns a FHIR birth date, or an estimated age if only the year or month is given."""
    try:
        middle = date.fromisoformat(born[:10] + {4: "-07-01", 7: "-15"}.get(len(born), ""))
        years = (date.fromisoformat(when[:10]) - middle).days / 365.25
    except ValueError:
        return {}
    if middle.year <= 1900 or not 0 < years <= 120:
        return {}
    return {"birth_date": middle} if len(born) > 7 else {"age_years": round(years, 1)}
