"""The table of triage rules, the most urgent first.

The other modules of this package find the exams to which each rule applies. No clinician has
reviewed the rules' thresholds. A test checks that docs/reference/triage.md matches this table.
"""

from dataclasses import dataclass
from enum import Enum

from app.domain.triage import Concern, Priority
from app.triage.record import ExamFacts

_URGENT, _SOON, _ROUTINE = Priority


class Rule(Enum):
    """A triage rule: a priority, a type of finding, a title, a condition and a next step.

    The type of finding (`concern`) is None for a rule that applies to every type of loss. Such a
    rule's title has a {} placeholder for the name of the loss, such as "Likely progression".
    """

    PRESSURE_EMERGENCY = (
        _URGENT, Concern.VERY_HIGH_PRESSURE, "Very high pressure",
        "The last pressure is over 45 mmHg.",
        "Examine the eye today, and look for angle closure.",
    )  # fmt: skip
    VERY_HIGH_PRESSURE = (
        _URGENT, Concern.VERY_HIGH_PRESSURE, "Very high pressure",
        "The last pressure is 35 to 45 mmHg.",
        "Examine the eye within days, and lower the pressure.",
    )  # fmt: skip
    LOW_PRESSURE = (
        _URGENT, Concern.LOW_PRESSURE, "Very low pressure",
        "The last pressure is 5 mmHg or less.",
        "Examine the eye within days for a leak or over-drainage.",
    )  # fmt: skip
    NEW_MIDLINE_LOSS = (
        _URGENT, Concern.NEUROLOGICAL_PATTERN, "Neurological pattern: possible stroke or tumour",
        "Field loss stops at the vertical midline, and is new or has grown. The loss is "
        "homonymous, is bitemporal, covers half of one eye's field, or is temporal while the "
        "other eye is blind.",
        "Arrange brain imaging within days, or today if the field loss came suddenly.",
    )  # fmt: skip
    SWELLING = (
        _URGENT, Concern.THICKENING, "The disc may be swollen",
        "The RNFL averages over 150 µm, or has thickened to 125 µm or more; or the disc is too "
        "raised to be scored.",
        "Examine the disc for swelling within days. Repeating the scan is not enough.",
    )  # fmt: skip
    SIGHT_LOST = (
        _URGENT, Concern.ACUITY_LOSS, "Sudden loss of sight",
        "Acuity has fallen by ten lines (1.0 logMAR) in a year or less.",
        "Examine the eye within days, or today if the sight has only just been lost.",
    )  # fmt: skip
    CONVERTING = (
        _SOON, Concern.CONVERTING, "May be converting to glaucoma",
        "An eye diagnosed as ocular hypertension, glaucoma suspect or no glaucoma has its first "
        "abnormal result, or shows progression.",
        "Confirm the finding. If it is real, change the diagnosis and consider treatment.",
    )  # fmt: skip
    LIKELY_PROGRESSION = (
        _SOON, Concern.LIKELY_PROGRESSION, "Likely progression",
        "Progression is confirmed, and is new or has grown since a clinician reviewed the eye.",
        "See the patient within weeks, and reconsider the target pressure and treatment.",
    )  # fmt: skip
    LARGE_DROP = (
        _SOON, Concern.LARGE_DROP, "Large drop",
        "A field or a scan has suddenly become much worse.",
        "Repeat the test and examine the eye within weeks.",
    )  # fmt: skip
    REPEATED_DROP = (
        _SOON, Concern.LARGE_DROP, "Large drop",
        "A field or a scan suddenly became much worse, and a later test shows the same.",
        "Examine the eye within weeks, to find the cause of the sudden loss.",
    )  # fmt: skip
    THICKENING = (
        _SOON, Concern.THICKENING, "Thickening, which can hide loss",
        "On OCT, a layer is a tenth thicker than before, one sector is a quarter thicker, or the "
        "RNFL averages 135 µm or more.",
        "Examine the eye within weeks for swelling, inflammation or a vein occlusion.",
    )  # fmt: skip
    PRESSURE_RISE = (
        _SOON, Concern.PRESSURE_RISE, "Pressure has risen",
        "The last pressure is 8 mmHg or more above the eye's usual level, and at least 16 mmHg.",
        "Check within weeks that the patient is using the eye drops, and that they still work.",
    )  # fmt: skip
    HARMFUL_PRESSURE = (
        _SOON, Concern.HIGH_PRESSURE, "High pressure",
        "The last pressure is above any target, and is at least 30 mmHg. With severe field loss, "
        "22 mmHg is enough.",
        "See the patient within weeks, and lower the pressure.",
    )  # fmt: skip
    ACUITY_LOSS = (
        _SOON, Concern.ACUITY_LOSS, "Acuity has fallen",
        "Acuity is three lines (0.3 logMAR) worse than its usual level.",
        "Examine the eye within weeks, to find why its acuity has fallen.",
    )  # fmt: skip
    SEVERE_AT_FIRST = (
        _SOON, Concern.OUTSIDE_NORMAL_LIMITS, "Outside normal limits, with severe loss",
        "An abnormal field shows severe loss for the first time.",
        "See the patient within weeks, to find the cause and start treatment.",
    )  # fmt: skip
    ODD_DISC = (
        _SOON, Concern.CLINICIAN_REVIEW, "Needs a clinician's look",
        "The disc has an unusual shape, or is slightly elevated.",
        "Examine the disc. Repeating the scan is not enough.",
    )  # fmt: skip
    OVERDUE_AT_RISK = (
        _SOON, Concern.OVERDUE, "Overdue, and at risk",
        "The next visit's date has passed, in an eye with progression, severe loss or an "
        "uncontrolled pressure, or in an only eye.",
        "Contact the patient now, and book a visit within weeks.",
    )  # fmt: skip
    EARLIER_HAZARD = (
        _ROUTINE, Concern.CLINICIAN_REVIEW, "An emergency that has passed",
        "The eye had a very high or low pressure, or a swollen disc, in the three months before "
        "its last test.",
        "Check that the cause was found, and see the patient within three months.",
    )  # fmt: skip
    OLD_MIDLINE_LOSS = (
        _ROUTINE, Concern.NEUROLOGICAL_PATTERN, "Neurological pattern, with no cause on record",
        "Field loss stops at the vertical midline, but is not urgent: it was in old records and "
        "has not grown, or it has gone from the last field.",
        'Check that the brain was imaged, and enter the cause under "Other disease".',
    )  # fmt: skip
    EARLIER_DROP = (
        _ROUTINE, None, "{}, over a year ago",
        "A sudden loss was in old records, and has not grown since.",
        "Check that the cause of the loss is known, and set a later test as the new baseline.",
    )  # fmt: skip
    CONTRADICTED_LOSS = (
        _ROUTINE, None, "{}, but the last test is better",
        "Earlier tests showed a loss, but the last test is about as good as the eye's first.",
        "Repeat the test within four months, to see whether the loss is real.",
    )  # fmt: skip
    DIFFUSE_LOSS = (
        _ROUTINE, None, "Diffuse loss, which may be the lens",
        "The eye may have cataract, and its only loss is a slow, diffuse field loss of under 6 dB.",
        "Look at the lens, and check that the disc and RNFL have not changed.",
    )  # fmt: skip
    POSSIBLE_PROGRESSION = (
        _ROUTINE, Concern.POSSIBLE_PROGRESSION, "Possible progression",
        "Tests show an unconfirmed loss, or the last field is 4.5 dB worse than the baseline.",
        "Repeat the test within four months, to confirm the progression.",
    )  # fmt: skip
    FALLING_WHILE_YOUNG = (
        _ROUTINE, Concern.UNCONFIRMED_CHANGE, "Falling slowly, in a young patient",
        "In a patient under 50, results fall faster than ageing explains, but no loss is proven.",
        "Test more often. In a young patient, even a slow loss adds up over the years.",
    )  # fmt: skip
    ACUITY_LOSS_WITH_CATARACT = (
        _ROUTINE, Concern.ACUITY_LOSS, "Acuity has fallen, which may be the cataract",
        "Acuity is three to five lines worse, in an eye with a cataract.",
        "Look at the lens and the macula, and consider cataract surgery.",
    )  # fmt: skip
    HIGH_PRESSURE = (
        _ROUTINE, Concern.HIGH_PRESSURE, "High pressure",
        "The last pressure is above the eye's target, or is 24 mmHg or more if no target is set.",
        "Decide whether to lower the pressure, or to accept it and set a target to match.",
    )  # fmt: skip
    FIRST_ABNORMAL = (
        _ROUTINE, Concern.OUTSIDE_NORMAL_LIMITS, "Outside normal limits",
        "A result is outside normal limits for the first time, or is much worse than the damage "
        "that was already known.",
        "Confirm the finding, and set a diagnosis and a target pressure.",
    )  # fmt: skip
    ARTEFACT = (
        _ROUTINE, Concern.LIKELY_ARTEFACT, "Likely artefact",
        "The last field's loss looks like a drooping lid, a lens rim or fatigue; or a single OCT "
        "sector has thinned implausibly. If a repeat test shows the same, the loss counts as real.",
        "Repeat the test within weeks. Meanwhile, treat the loss as possibly real.",
    )  # fmt: skip
    HELD_LOSS = (
        _ROUTINE, None, "{} earlier, not reviewed",
        "An earlier loss was never reviewed, and the latest analysis no longer finds it.",
        "Look at the earlier tests that showed the loss, and then mark the eye as reviewed.",
    )  # fmt: skip
    OVERDUE = (
        _ROUTINE, Concern.OVERDUE, "Overdue",
        "The next visit's date has passed.",
        "Book a visit, or discharge the patient.",
    )  # fmt: skip
    RETAKE = (
        _ROUTINE, Concern.RETAKE, "Retake",
        "At the last visit, every attempt at one kind of test failed or needs repeating.",
        "Take the test again, today if the patient is still here.",
    )  # fmt: skip
    CHECK_FILING = (
        _ROUTINE, Concern.CHECK_FILING, "Check patient, eye and scale",
        "An exam may be misfiled or mistyped, or the patient is on record twice.",
        "Check the patient, eye, units and pixel size, and correct them on the exam's page.",
    )  # fmt: skip
    KNOWN_MIDLINE_LOSS = (
        None, Concern.NEUROLOGICAL_PATTERN, "Known neurological pattern",
        "Field loss at the vertical midline has not grown. A clinician has reviewed the loss, or "
        'has entered its cause under "Other disease".',
        "No action is needed unless the field loss grows.",
    )  # fmt: skip
    KNOWN_LOSS = (
        None, None, "{}, reviewed",
        "A clinician has reviewed the loss, and the tests since are not clearly worse.",
        "Continue the current care. The eye returns to the worklist if it gets worse.",
    )  # fmt: skip
    FALLING = (
        None, Concern.UNCONFIRMED_CHANGE, "Falling slowly",
        "Results fall faster than ageing explains, but no loss is proven.",
        "The next tests will show whether the results keep falling.",
    )  # fmt: skip
    KNOWN_DAMAGE = (
        None, Concern.OUTSIDE_NORMAL_LIMITS, "Known damage",
        "The last result is abnormal, but not much worse than one that a clinician reviewed or "
        "that was in old records.",
        "Continue the current care. The eye returns to the worklist if it gets worse.",
    )  # fmt: skip
    POOR_ACUITY = (
        None, Concern.ACUITY_LOSS, "Poor acuity",
        "Acuity is 0.6 logMAR (6/24) or worse, and has not fallen lately.",
        "Check that the cause of the poor acuity is known.",
    )  # fmt: skip
    FORMER_MIDLINE_LOSS = (
        None, Concern.NEUROLOGICAL_PATTERN, "Neurological pattern in the past",
        "A known field loss that stopped at the vertical midline has gone from the last field.",
        "No action is needed unless the field loss returns.",
    )  # fmt: skip
    UNCONFIRMED_CHANGE = (
        None, Concern.UNCONFIRMED_CHANGE, "Unconfirmed change",
        "The last test's result differs sharply from earlier ones, but is not worse.",
        "The next test will show whether the change is real.",
    )  # fmt: skip
    BORDERLINE = (
        None, Concern.BORDERLINE, "Borderline",
        "The last result is borderline. One healthy eye in seven also gets a borderline result.",
        "Test again at the next visit.",
    )  # fmt: skip
    NOT_ASSESSED = (
        None, Concern.NOT_ASSESSED, "Not assessed",
        "The last test could not be judged, and shows no gross damage.",
        "Papilla could not judge this test, so read it yourself. This is not a normal result.",
    )  # fmt: skip

    def __init__(
        self, priority: Priority | None, concern: Concern | None, title: str, when: str, step: str
    ) -> None:
        self.priority, self.concern = priority, concern
        self.title, self.when, self.next_step = title, when, step

    @property
    def code(self) -> str:
        return self.name.lower()

    def on(
        self,
        exam: ExamFacts,
        evidence: str,
        concern: Concern | None = None,
        *,
        reviewed: bool = False,
    ) -> "Sign":
        """Records that this rule applies to an exam, with the evidence in words."""
        own = concern or self.concern
        assert own
        return Sign(self, own, exam, evidence, reviewed)


@dataclass(frozen=True)
class Sign:
    """A triage rule that applies to one exam. `evidence` tells the clinician why it applies.

    `reviewed` is true if a clinician has reviewed the same finding in an earlier exam.
    """

    rule: Rule
    concern: Concern
    exam: ExamFacts
    evidence: str
    reviewed: bool = False
