"""Types for the dictionaries in the database's JSON columns. Ids are stored as strings."""

from typing import Any, TypedDict

from app.storage.base import Json

Features = dict[str, float | None]
"""Numeric features of a disc scan, by name. A feature that cannot be measured is None."""


class ResultFeatures(TypedDict, total=False):
    """The features from which an exam was scored.

    Exams other than disc scans have only `values`.
    """

    values: dict[str, float]
    frame: str
    morphology: Features
    cup_model: Features
    zernike_magnitudes_um: Features
    zernike_signed_um: Features
    profile: Features
    between_vessels: Features
    pseudo_zernike_um: Features


class ResultDetails(TypedDict, total=False):
    """Results that are specific to disc scans or visual fields, stored as the API returns them."""

    stereometry: Json
    rim: Json | None
    visual_field: Json


class HeldLoss(TypedDict):
    """A past finding of worsening, which keeps an eye on the worklist until it is reviewed."""

    concern: str
    exam_id: str  # The exam at which the worsening was found.
    exam_ids: list[str]  # All the exams that showed it.
    stamp: str  # A hash of those exams' data, to detect later edits.


class Alert(TypedDict, total=False):
    """A record of a webhook alert about an eye's worsening, kept so that it is sent only once."""

    drop: list[str]  # The exams with a large drop. An alert about drops has no other key.
    exam_id: str  # As sent to the webhook, like `device`.
    device: str | None
    exam_ids: list[str]  # The exams that show progression.
    stamp: str  # A hash of those exams' data.


class EventBody(TypedDict):
    """The details of a webhook event: the exam's device, and codes for what was found."""

    device: str | None
    codes: list[str]


class RowFault(TypedDict):
    """Why a row of an imported table was refused, and in which column if only one is at fault."""

    column: str | None
    detail: str


class MergedRecord(TypedDict):
    """A copy of a patient's rows from before a merge, kept so that the merge can be undone."""

    patient: Json
    eyes: list[Json]
    entries: list[Json]
    treatments: list[Json]
    misfilings: list[Json]
    reviews: dict[str, str]  # Each review's eye, by id.
    numbers: list[str]  # The ids of the patient's record numbers.
    audit: list[str]  # The ids of the patient's audit events.
    later_treatments: list[str]  # The ids of treatments sent for this patient after the merge.
    # The old and new value of each column that the merge changed in the other patient's record.
    changed: dict[str, dict[str, list[Any]]]
