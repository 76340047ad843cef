"""The worklist holds losses until they are reviewed, and orders eyes of one rank by their harm."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_RANKS_BY_BIT = {256: 9, 128: 8, 32: 7, 64: 6, 16: 5, 8: 4, 4: 3, 2: 2, 1: 1}


def upgrade() -> None:
    op.add_column("worklist", sa.Column("held", sa.JSON(), nullable=True))
    worklist = sa.table(
        "worklist", sa.column("urgency", sa.Integer), sa.column("concerns", sa.Integer)
    )
    ranks = (
        (worklist.c.concerns.bitwise_and(bit) > 0, rank * 10_000)
        for bit, rank in _RANKS_BY_BIT.items()
    )
    op.execute(worklist.update().values(urgency=sa.case(*ranks, else_=0)))
