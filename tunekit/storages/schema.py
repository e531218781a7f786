"""Table definitions. Values are ASCII JSON text, which every database returns unchanged."""

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

#: The latest migration. Declaring it here avoids importing Alembic on most opens.
REVISION = "0003"
VERSION_TABLE = "tunekit_version"
#: A running worker of an older format fails on this state and prints it in its error.
UPGRADE_NOTICE = "upgrade tunekit"


class _Json(sa.Text):
    pass


# Referencing MySQL's own type would import that dialect for SQLite users too.
@compiles(_Json, "mysql", "mariadb")
def _compile_long_text(*_: object, **__: object) -> str:
    return "LONGTEXT"


metadata = sa.MetaData()

# Every write locks and updates its study's row, so the row holds nothing large.
studies = sa.Table(
    "tunekit_studies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", _Json, nullable=False),
    # The unique key is a digest, because some collations are case-insensitive.
    sa.Column("name_digest", sa.String(64), nullable=False, unique=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("next_number", sa.Integer, nullable=False),
    # Random. A deleted and recreated study may get the same id, but never the same uid.
    sa.Column("uid", sa.BigInteger),
    # Workers of formats 0001 and 0002 do not update `checked_revision`, so their writes fail with
    # the constraint's name. Format 0001 reaches that write only if `n_trials` exists.
    sa.Column("n_trials", sa.Integer, nullable=False, server_default=str(2**30)),
    sa.Column("checked_revision", sa.BigInteger),
    sa.CheckConstraint("checked_revision = revision", name="upgrade_tunekit_to_write_this_study"),
    sa.Index("tunekit_studies_by_uid", "uid", unique=True),
    sqlite_autoincrement=True,
)

settings = sa.Table(
    "tunekit_settings",
    metadata,
    sa.Column("study_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", _Json, nullable=False),
)

# A study's attributes, in insertion order. Format 0001 stores them in the settings.
attrs = sa.Table(
    "tunekit_attrs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("study_id", sa.Integer, nullable=False),
    sa.Column("key_digest", sa.String(64), nullable=False),
    sa.Column("body", _Json, nullable=False),
    sa.UniqueConstraint("study_id", "key_digest", name="tunekit_attrs_by_key"),
)

# Each name and distribution is stored once, and trials refer to it by id.
params = sa.Table(
    "tunekit_params",
    metadata,
    sa.Column("study_id", sa.Integer, primary_key=True),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("body", _Json, nullable=False),
)

trials = sa.Table(
    "tunekit_trials",
    metadata,
    sa.Column("study_id", sa.Integer, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    # Since format 0003 the state is in the body, and this is `UPGRADE_NOTICE`.
    sa.Column("state", sa.String(32).with_variant(sa.String(8), "sqlite"), nullable=False),
    # Unix time by the database's clock.
    sa.Column("alive_until", sa.Double, nullable=False),
    # The tokens of the writes that created and last updated the row.
    sa.Column("first_write", sa.BigInteger, nullable=False),
    sa.Column("last_write", sa.BigInteger, nullable=False),
    sa.Column("body", _Json, nullable=False),
    sa.UniqueConstraint("study_id", "revision", name="tunekit_trials_by_revision"),
)


def _create_revision_table(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    study_id = sa.Column("study_id", sa.Integer, primary_key=True)
    revision = sa.Column("revision", sa.BigInteger, primary_key=True)
    return sa.Table(name, metadata, study_id, revision, *columns)


def _create_chunk_table(name: str) -> sa.Table:
    piece = sa.Column("piece", sa.Integer, primary_key=True)
    number = sa.Column("number", sa.Integer, nullable=False)
    return _create_revision_table(name, piece, number, sa.Column("body", _Json, nullable=False))


# The random token of each recent write, keyed by its last revision. Readers use it to detect a
# changed history, and writers to detect whether a commit succeeded.
writes = _create_revision_table("tunekit_writes", sa.Column("token", sa.BigInteger, nullable=False))

# The reports and metrics that each save of a long, unfinished trial added.
reports = _create_chunk_table("tunekit_reports")

# The chunks of a trial body that is too large for one statement.
overflow = _create_chunk_table("tunekit_overflow")
