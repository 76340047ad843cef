import numpy as np
import pytest

from tests.triage.patients import Patient


@pytest.fixture
def patient(clinic, live):
    return Patient(clinic, np.random.default_rng(0))
