"""Runs migrations on the connection that tunekit passes in, inside its transaction and lock."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="tunekit_version"
)
with context.begin_transaction():
    context.run_migrations()
