"""Matching a table's headers, as clinics and devices write them, to Papilla's field names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from app.domain.inputs.parsing import folded
from app.formats.tables.workbooks import MAX_COLUMNS

_SIDES = {
    **dict.fromkeys(("od", "o_d", "r", "re", "rt", "right", "right_eye"), "OD"),
    **dict.fromkeys(("os", "o_s", "l", "le", "lt", "left", "left_eye"), "OS"),
}
_SIDE = "|".join(sorted(_SIDES, key=len, reverse=True))
_JOINED_TO_AN_EYE = "iop|cct|va"
"""Column titles that may carry an R or L for the eye, as in RVA and IOPL."""
_UNIT = re.compile(r"_(um|microns?|db|mm_?hg|mm_?[23]|percent|pct|years|yrs)$")
_DATE_FORMAT = re.compile(r"(_(dd|mmm?|yy|yyyy)){3}$")
_SPELLINGS = {"micron": "um", "microns": "um", "pct": "percent", "yrs": "years"}

LONG = TEST, VALUE, UNIT = "test_name", "test_value", "test_unit"
"""The columns of a long table, in which each row has one test's name, value and unit."""


def _by_title(names: Mapping[str, str]) -> dict[str, str]:
    return {title: name for name, titles in names.items() for title in titles.split()}


def _layer_titles(stem: str, layers: str, parts: Mapping[str, str]) -> dict[str, str]:
    return {
        "_".join(filter(None, words)): f"{stem}_{part}_um"
        for layer in layers.split()
        for part, titles in parts.items()
        for title in titles.split(" ")
        for pair in ([layer, title], [title, layer])
        for words in (pair, [*pair, "thickness"], [layer, "thickness", title])
    }


_WHOLE = {"g": " g avg average mean global"}
_OBLIQUE = {
    "ts": "ts st superotemporal supero_temporal superior_temporal temporal_superior",
    "ns": "ns sn superonasal supero_nasal superior_nasal nasal_superior",
    "ni": "ni in inferonasal infero_nasal inferior_nasal nasal_inferior",
    "ti": "ti it inferotemporal infero_temporal inferior_temporal temporal_inferior",
}
_QUADRANTS = {
    "quadrant_s": "s sup superior superior_quadrant", "n": "n nas nasal nasal_quadrant",
    "quadrant_i": "i inf inferior inferior_quadrant", "t": "t temp tmp temporal temporal_quadrant",
}  # fmt: skip
_HOURS = {f"clock_{hour}": f"clock_{hour} clock_hour_{hour}" for hour in range(1, 13)}
RNFL_TITLES = _layer_titles("rnfl", "rnfl prnfl cprnfl", _WHOLE | _OBLIQUE | _QUADRANTS | _HOURS)
# GCC includes the nerve fibres, and GCL lacks the plexiform layer, so neither is read.
_GANGLION_CELL_TITLES = _layer_titles(
    "gcipl",
    "gcipl gc_ipl gcl_ipl mgcipl macular_gcipl macula_gcipl ganglion_cell_inner_plexiform_layer",
    _WHOLE | _OBLIQUE | {"s": "s sup superior", "i": "i inf inferior"},
)
USUAL = RNFL_TITLES | _GANGLION_CELL_TITLES | _by_title({
    "patient_id": "mrn patientid patient_no patient_number patient_mrn pat_id pat_no pt_id "
    "hospital_no hospital_number hospital_id hosp_no medical_record_number medical_record_no "
    "record_number record_no chart_no chart_number unit_number unit_no nhs_no nhs_number",
    "eye": "laterality side eye_tested tested_eye od_os r_l eye_od_os eye_r_l",
    "acquired_at": "date date_of_test test_date testdate exam_date examdate date_of_exam "
    "examination_date date_of_examination visit_date date_of_visit scan_date date_of_scan "
    "study_date clinic_date date_time date_seen vf_date date_of_vf oct_date date_of_oct",
    "exam_time": "time test_time time_of_test",
    "birth_date": "birth_date dob d_o_b date_of_birth birthdate birthday",
    "age_years": "age age_at_test age_at_exam age_at_visit",
    "patient_name": "name full_name patientname",
    "given_name": "first_name firstname forename",
    "family_name": "last_name lastname surname",
    "sex": "gender",
    "iop_mmhg": "iop pressure intraocular_pressure intra_ocular_pressure eye_pressure gat iop_gat",
    "cct_um": "cct pachymetry corneal_thickness central_corneal_thickness",
    "md_db": "md mean_deviation vf_md hvf_md",
    "psd_db": "psd pattern_standard_deviation vf_psd hvf_psd",
    "vfi_percent": "vfi visual_field_index",
    "device_hemifield": "ght glaucoma_hemifield_test",
    "false_positive_rate": "fp false_pos false_positive false_positives",
    "false_negative_rate": "fn false_neg false_negative false_negatives",
    "fixation_loss_rate": "fl fixation_loss fixation_losses",
    "signal_quality": "signal_strength signalstrength",
    "grid": "pattern test_pattern program programme test_program",
    "disc_area_mm2": "disc_area",
    "rim_area_mm2": "rim_area",
    "cup_volume_mm3": "cup_volume",
    TEST: "test test_type measurement measure parameter observation item variable",
    VALUE: "value result reading result_value test_result",
    UNIT: "unit units",
})  # fmt: skip
"""The headers that clinics commonly use, without units, mapped to Papilla's field names."""

_SECOND_CHOICES = {"nhs_no", "nhs_number", "test", "test_type"}
"""Vague headers, such as "test". Each is used only if no clearer header names the same field."""

CIRRUS_MARKERS = r"averagethickness|clockhour_|gc_average|(gc|rnfl)_(minimum|(temp|nas)(sup|inf))"
CIRRUS = {
    "averagethickness": "rnfl_g_um",
    **{f"quadrant_{q}": f"rnfl_quadrant_{q}_um" for q in "tsni"},
    **{f"clockhour_{hour}": f"rnfl_clock_{hour}_um" for hour in range(1, 13)},
    "gc_average": "gcipl_g_um", "gc_sup": "gcipl_s_um", "gc_inf": "gcipl_i_um",
    **{f"gc_{a}{b}": f"gcipl_{a[0]}{b[0]}_um" for a in ("temp", "nas") for b in ("sup", "inf")},
    "discarea": "disc_area_mm2", "rimarea": "rim_area_mm2", "cupvolume": "cup_volume_mm3",
    "vertical_cd_ratio": "vertical_cup_disc_ratio",
    "vertical_c_d_ratio": "vertical_cup_disc_ratio",
}  # fmt: skip


@dataclass(frozen=True)
class Columns:
    """The rules for matching a table's headers to Papilla's field names."""

    known: Collection[str]  # The field names.
    renamed: Mapping[str, str | None]  # Each header's field name, or None to skip its column.
    # Guesses for common headers. A guess is dropped if two columns would get the same name.
    usual: Mapping[str, str] = field(default_factory=dict)
    # Fields whose header may name an eye: "IOP OD" gives "iop_mmhg OD".
    of_an_eye: Collection[str] = ()

    def names(self, header: Iterable[str]) -> list[str | None]:
        titles = list(map(column_name, header))
        exact = [self._exact(title) for title in titles]
        guessed = [
            None if name or title in self.renamed else self._guessed(title)
            for title, name in zip(titles, exact, strict=True)
        ]
        if not (any(guessed) or TEST in exact):
            return exact
        first = {n for t, n in zip(titles, guessed, strict=True) if t not in _SECOND_CHOICES}
        first.update(exact)
        for i, title in enumerate(titles):
            if title in _SECOND_CHOICES and guessed[i] in first:
                # Beside a column that names the value, "Test" can still say 24-2 or 10-2.
                guessed[i] = "grid" if guessed[i] == TEST and "grid" not in first else None
            elif title in _SIDES and title not in self.renamed and TEST in (*exact, *guessed):
                guessed[i] = f"{VALUE} {_SIDES[title]}"
        counts = Counter([*exact, *guessed])
        # An age beside a birth date is not read, since it is often the age at the first visit.
        counts["age_years"] += counts["birth_date"]
        return [a or (b if counts[b] == 1 else None) for a, b in zip(exact, guessed, strict=True)]

    def count(self, header: Iterable[str]) -> int:
        return len(set(self.names(islice(header, MAX_COLUMNS))) - {None})

    def _exact(self, title: str) -> str | None:
        if (name := self.renamed.get(title, title)) not in self.known:
            return None
        side = without_eye(title)[1] if name in self.of_an_eye and name != title else None
        return f"{name} {side}" if side else name

    def _guessed(self, title: str) -> str | None:
        if not title.islower():
            return None
        if name := self._usual(_DATE_FORMAT.sub("", title)):
            return name
        bare, side = without_eye(title)
        name = side and (self._exact(bare) or self._usual(bare))
        return f"{name} {side}" if name in self.of_an_eye else None

    def _usual(self, title: str) -> str | None:
        """Translates a common column title to Papilla's name for it, unless the units differ."""
        bare, *unit = _UNIT.split(title)[:2]
        name = self.usual.get(title) or self.usual.get(bare)
        if name is None or name not in self.known:
            return None
        written = _SPELLINGS.get(unit[0], unit[0].replace("_", "")) if unit else ""
        is_a_rate = written == "percent" and name.endswith("_rate")
        return name if title in self.usual or is_a_rate or name.endswith(written) else None


@lru_cache(maxsize=4096)
def column_name(title: str) -> str:
    """Normalises a header: "RNFL G (um)" gives rnfl_g_um, and "S01" gives s1."""
    # The "in" of "in um" must not be taken for IN, the inferonasal sector.
    title = re.sub(r"\bin (?=[uµ\u03bc]m|mm|dB|years)|(?i:\bin (?=micron))", "", title[:200])
    plain = str(folded(unicodedata.normalize("NFKC", title)))
    plain = re.sub(r"(?<=\w) ?#$", " no", plain)
    return re.sub(r"^s_?0*(?=\d+$)", "s", re.sub(r"[\W_]+", "_", plain).strip("_"))


def without_eye(title: str) -> tuple[str, str | None]:
    """Splits the eye off a column's name: iop_od gives ("iop", "OD")."""
    if found := re.fullmatch(rf"({_SIDE})(?:_|(?={_JOINED_TO_AN_EYE}))(.+)", title):
        return found[2], _SIDES[found[1]]
    bare, *unit = _UNIT.split(title)[:2]
    if found := re.fullmatch(rf"({_JOINED_TO_AN_EYE}|.+?(?=_))_?({_SIDE})", bare):
        return "_".join([found[1], *unit]), _SIDES[found[2]]
    return title, None
