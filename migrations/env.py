"""Alembic's entry point. `bot.store.migrate` supplies the connection and its transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
