"""Reading databases of older formats without migrating them."""

import json

import sqlalchemy as sa

from tunekit.core.records import DISCARDED
from tunekit.storages.base import Cursor
from tunekit.storages.head import Head
from tunekit.storages.schema import studies, trials
from tunekit.utils.values import compact_json

#: Format 0002 truncated state names to eight characters.
STATES = {"DISCARDE": DISCARDED}
#: Format 0001 has no study uids, attribute table or write log.
FIRST_FORMAT = "0001"

_FIRST_WRITE = sa.select(trials.c.first_write).filter_by(study_id=studies.c.id, number=0)
#: The uid that migration 0002 gives a study.
STUDY_UID = sa.func.coalesce(_FIRST_WRITE.scalar_subquery(), studies.c.id)


def match_study(study_id: int) -> sa.ColumnElement[bool]:
    """Return the condition that selects the study.

    A `study_id` below 2**31 is the row id of a study that had no trials when it was opened.
    """
    return (STUDY_UID if study_id >= 2**31 else studies.c.id) == study_id


def read_head(connection: sa.Connection, study_id: int, since: Cursor) -> Head | None:
    query = sa.select(studies.c.id, studies.c.revision).where(match_study(study_id))
    row = connection.execute(query).first()
    return None if row is None else Head(study_id, row[0], row[1], 0, since.token, FIRST_FORMAT)


def derive_trial_uid(study_id: int, number: int) -> int:
    """Return the uid of a trial of format 0001. It is even, and generated ones are odd."""
    return (study_id * 0x9E3779B1 + number) % (2**52 - 1) * 2 + 2


def expire_leases(connection: sa.Connection) -> None:
    """Expire the leases of the running trials in a copy of an older-format database."""
    key = trials.c.study_id, trials.c.number
    running = sa.select(*key, trials.c.body).where(trials.c.state == "RUNNING")
    for study_id, number, text in connection.execute(running).all():
        if isinstance(body := json.loads(text), dict) and "lease" in body:
            body["lease"][0] = "another machine"
            query = trials.update().filter_by(study_id=study_id, number=number)
            connection.execute(query, {"body": compact_json(body), "alive_until": 0})
