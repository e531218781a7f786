"""Keep running workers of older formats from writing, with an error that says to upgrade.

Trial bodies gain fields that those workers would drop. Existing rows stay as they are.
MariaDB does not roll DDL back, so every step must be safe to run twice.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

CHECK = "CONSTRAINT upgrade_tunekit_to_write_this_study CHECK (checked_revision = revision)"


def upgrade() -> None:
    connection = op.get_bind()
    is_sqlite = connection.dialect.name == "sqlite"
    columns = {column["name"] for column in sa.inspect(connection).get_columns("tunekit_studies")}
    if "checked_revision" not in columns:
        # SQLite adds a constraint only as part of a column, where MySQL allows it no other column.
        check = CHECK if is_sqlite else f", ADD {CHECK}"
        op.execute(f"ALTER TABLE tunekit_studies ADD COLUMN checked_revision BIGINT {check}")
    op.execute("UPDATE tunekit_studies SET checked_revision = revision")
    if "n_trials" not in columns:
        column = sa.Column("n_trials", sa.Integer, nullable=False, server_default=str(2**30))
        op.add_column("tunekit_studies", column)
    if not is_sqlite:  # SQLite ignores lengths.
        op.alter_column("tunekit_trials", "state", type_=sa.String(32), existing_nullable=False)
