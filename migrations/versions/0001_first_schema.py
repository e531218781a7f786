"""Create the tables.

MariaDB does not roll DDL back, so every step must be safe to run twice.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0001"
down_revision = None

JSON = sa.Text().with_variant(LONGTEXT(), "mysql", "mariadb")


def upgrade() -> None:
    op.create_table(
        "tunekit_studies",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", JSON, nullable=False),
        sa.Column("name_digest", sa.String(64), nullable=False, unique=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("n_trials", sa.Integer, nullable=False),
        sqlite_autoincrement=True,
        if_not_exists=True,
    )
    op.create_table(
        "tunekit_settings",
        sa.Column("study_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("body", JSON, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "tunekit_params",
        sa.Column("study_id", sa.Integer, primary_key=True),
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("body", JSON, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "tunekit_trials",
        sa.Column("study_id", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("state", sa.String(8), nullable=False),
        sa.Column("alive_until", sa.Double, nullable=False),
        sa.Column("first_write", sa.BigInteger, nullable=False),
        sa.Column("last_write", sa.BigInteger, nullable=False),
        sa.Column("body", JSON, nullable=False),
        sa.UniqueConstraint("study_id", "revision", name="tunekit_trials_by_revision"),
        if_not_exists=True,
    )
