"""Give each study an identity and a log of its writes, and make room for long and large trials.

MariaDB does not roll DDL back, so every step must be safe to run twice.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0002"
down_revision = "0001"

JSON = sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb")


def upgrade() -> None:
    _alter_studies()
    _create_tables()
    _fill()


def _alter_studies() -> None:
    inspector = sa.inspect(op.get_bind())
    columns = {column["name"] for column in inspector.get_columns("tunekit_studies")}
    # Every write of format 0001 names this column, so from here on its workers can write nothing.
    if "n_trials" in columns:
        op.alter_column(
            "tunekit_studies",
            "n_trials",
            new_column_name="next_number",
            existing_type=sa.Integer,
            existing_nullable=False,
        )
    if "uid" not in columns:
        op.add_column("tunekit_studies", sa.Column("uid", sa.BigInteger))
    indexes = {index["name"] for index in inspector.get_indexes("tunekit_studies")}
    if "tunekit_studies_by_uid" not in indexes:
        op.create_index("tunekit_studies_by_uid", "tunekit_studies", ["uid"], unique=True)


def _create_tables() -> None:
    def create(name: str, *columns: sa.schema.SchemaItem) -> None:
        study_id = sa.Column("study_id", sa.Integer, primary_key=True)
        written_at = sa.Column("revision", sa.BigInteger, primary_key=True)
        op.create_table(name, study_id, written_at, *columns, if_not_exists=True)

    op.create_table(
        "tunekit_attrs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study_id", sa.Integer, nullable=False),
        sa.Column("key_digest", sa.String(64), nullable=False),
        sa.Column("body", JSON, nullable=False),
        sa.UniqueConstraint("study_id", "key_digest", name="tunekit_attrs_by_key"),
        if_not_exists=True,
    )
    create("tunekit_writes", sa.Column("token", sa.BigInteger, nullable=False))
    create(
        "tunekit_reports",
        sa.Column("piece", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("body", JSON, nullable=False),
    )
    create(
        "tunekit_overflow",
        sa.Column("piece", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("body", JSON, nullable=False),
    )


def _fill() -> None:
    own = "FROM tunekit_trials t WHERE t.study_id = tunekit_studies.id"
    # A reader of format 0001 derives the same uid. The count of trials is too low after a gap.
    op.execute(
        f"""UPDATE tunekit_studies SET
            uid = COALESCE((SELECT t.first_write {own} AND t.number = 0), id),
            next_number = COALESCE((SELECT MAX(t.number) + 1 {own}), 0)
        WHERE uid IS NULL"""
    )
    op.execute("DELETE FROM tunekit_writes")
    op.execute(
        """INSERT INTO tunekit_writes (study_id, revision, token)
        SELECT t.study_id, t.revision, t.last_write
        FROM tunekit_trials t
        JOIN tunekit_studies s ON t.study_id = s.id AND t.revision = s.revision"""
    )
