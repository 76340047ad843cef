import os

import pytest
from hypothesis import settings

import app.cli  # noqa: F401  (limits BLAS to one thread before NumPy loads)
from tests import servers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def absent(why):
    (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(why)


def require(name):
    try:
        return servers.program(name)
    except servers.NotInstalled as error:
        absent(str(error))


@pytest.fixture(scope="session")
def new_postgresql_database():
    require("initdb")
    with servers.postgresql() as create_database:
        yield create_database


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """A function that returns the URL of an empty database."""
    if request.param == "sqlite":
        return lambda: f"sqlite:///{tmp_path_factory.mktemp('data')}/papilla.db"
    return request.getfixturevalue("new_postgresql_database")


def pytest_collection_modifyitems(items):
    """What these files test lies above the database, so one kind of it is enough."""
    above = {"test_access.py", "test_fhir.py", "test_pages.py", "test_reports.py"}
    items[:] = [i for i in items if not (i.path.name in above and "[sqlite" in i.name)]
