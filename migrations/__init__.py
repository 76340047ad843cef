"""Alembic migrations. `app.storage.schema` runs them."""
