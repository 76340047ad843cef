"""The schema. A change here needs a migration in migrations/versions."""

from app.storage.base import Base
from app.storage.tables.clinics import (
    ApiKey,
    AuditEvent,
    BrowserSession,
    CdsClient,
    Clinic,
    Device,
    UsedToken,
)
from app.storage.tables.events import Delivery, Event, Webhook
from app.storage.tables.exams import Change, ExamRow, FilePart, IdempotencyKey, Misfiling, Result
from app.storage.tables.history import EyeHistory, HistoryEntry, WorklistEntry
from app.storage.tables.jobs import Job
from app.storage.tables.models import ClinicModel, TrainingExam, TrainingRun, ValidationRow
from app.storage.tables.patients import Patient, PatientAlias, PatientEye

__all__ = [
    "ApiKey",
    "AuditEvent",
    "Base",
    "BrowserSession",
    "CdsClient",
    "Change",
    "Clinic",
    "ClinicModel",
    "Delivery",
    "Device",
    "Event",
    "ExamRow",
    "EyeHistory",
    "FilePart",
    "HistoryEntry",
    "IdempotencyKey",
    "Job",
    "Misfiling",
    "Patient",
    "PatientAlias",
    "PatientEye",
    "Result",
    "TrainingExam",
    "TrainingRun",
    "UsedToken",
    "ValidationRow",
    "Webhook",
    "WorklistEntry",
]
