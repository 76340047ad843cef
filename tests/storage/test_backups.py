import gzip
import json
from contextlib import closing

import pytest
from pydantic_core import to_jsonable_python
from sqlalchemy import select, text

from app.domain.errors import Conflict, InvalidInput
from app.domain.exam import ExamFilter
from app.domain.eye import Eye
from app.domain.models.table import Table
from app.services.access import keys
from app.services.exams import lookup
from app.services.history import histories
from app.services.models import bundles, management
from app.services.runtime.context import Context
from app.storage import backups
from app.storage.database import Database
from app.storage.schema import migrate
from app.storage.tables import Actor, Base
from tests.samples import RELEASED


@pytest.fixture
def empty(new_database):
    with closing(Database(new_database())) as db:
        migrate(db)
        yield db


def contents(db):
    with db.read(None) as session:
        return {
            name: session.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in Base.metadata.tables.items()
        }


def test_a_backup_is_of_one_moment_and_restores_every_row(
    empty, new_postgresql_database, tmp_path, monkeypatch
):
    (tmp_path / "first").write_bytes(gzip.decompress((RELEASED / "1/backup.gz").read_bytes()))
    backups.restore(empty, tmp_path / "first")
    before, copy_table = contents(empty), backups._copy_table

    def while_it_changes(*arguments):
        copied = copy_table(*arguments)
        with empty.write(None) as session:
            session.execute(text("DELETE FROM patients"))
        return copied

    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(backups, "_copy_table", while_it_changes)
        file = tmp_path / "second"
        assert backups.back_up(empty, file) == len(before["exams"])
    assert (file.stat().st_mode & 0o077, len(list(tmp_path.iterdir()))) == (0, 2)
    with closing(Database(new_postgresql_database())) as target:
        migrate(target)
        backups.restore(target, file)
        assert contents(target) == before
        with pytest.raises(Conflict, match="holds data"):
            backups.restore(target, file)
    with pytest.raises(Conflict, match="never overwrites"):
        backups.back_up(empty, file)


def test_a_damaged_or_newer_backup_restores_nothing(empty, tmp_path):
    whole, file = gzip.decompress((RELEASED / "1/backup.gz").read_bytes()), tmp_path / "backup"
    for damaged in (b"", b"text", whole[: len(whole) // 2]):
        file.write_bytes(damaged)
        with pytest.raises(InvalidInput, match="damaged"):
            backups.restore(empty, file)
    file.write_bytes(whole)
    with closing(Database(f"sqlite:///{file}")) as newer, newer.write(None) as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Conflict, match="newer Papilla"):
        backups.restore(empty, file)
    assert not any(contents(empty).values())


def holds(now, then):
    """A later release may say more, and must still say all that it said."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def readings(db):
    with db.read(None) as session:
        caller = keys.caller_of(session.scalar(select(Actor).order_by(Actor.created_at)))
    context = Context(db, lambda ticket: None)
    listed = lookup.search(context, caller, ExamFilter(limit=200)).items
    history = histories.get(context, caller, "SIMULATED", Eye.OD)
    own = [each.version for each in management.list_all(context, caller).items if not each.shipped]
    found = {
        "exams": [each.model_dump(exclude={"subtype", "map_unit"}) for each in listed],
        "file_bytes": sum(map(len, lookup.file(context, caller, listed[-1].id)[1])),
        "history": [history.progression, history.series],
        "models": [management.get(context, caller, version).provenance for version in own],
    }
    context.reads.store()
    return to_jsonable_python(found)


def test_what_the_first_release_stored_still_opens_whole(empty, tmp_path):
    """The folder holds simulated patients and a model, and never changes."""
    release = RELEASED / "1"
    (file := tmp_path / "papilla.db").write_bytes(
        gzip.decompress((release / "backup.gz").read_bytes())
    )
    expected = json.loads((release / "expected.json").read_text())
    backups.restore(empty, file)
    with closing(Database(f"sqlite:///{file}")) as in_place:
        migrate(in_place)
        assert holds(readings(in_place), expected["database"])
    assert holds(readings(empty), expected["database"])
    bundle = bundles.find(str(release / "bundle"))
    scores = bundle.model.scorer.assess(Table.of(expected["values"]), bundle.info).scores
    assert scores == pytest.approx(expected["scores"], abs=1e-3)
