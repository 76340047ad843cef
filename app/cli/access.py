"""`papilla keys` and `papilla clinics`."""

from typing import Annotated

import typer

from app.cli.database import migrated_database
from app.domain.access import Scope
from app.services.access import clinics as clinic_service
from app.services.access import keys as service
from app.settings import Settings

keys = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)
clinics = typer.Typer(help="List clinics and set their time zones.", no_args_is_help=True)


@keys.command()
def create(
    clinic: Annotated[str, typer.Option(help="Created if it is new.")],
    scope: Annotated[list[Scope] | None, typer.Option(help="Default: upload and read.")] = None,
) -> None:
    """Print a new key. It cannot be shown again."""
    with migrated_database(Settings()) as db:
        typer.echo(service.create(db, clinic, scope or [Scope.UPLOAD, Scope.READ]))


@keys.command("list")
def list_keys() -> None:
    """Print each key's first characters, clinic, scopes, date and state."""
    with migrated_database(Settings()) as db:
        for key in service.list_all(db):
            state = f"revoked {key.revoked_at:%Y-%m-%d}" if key.revoked_at else "active"
            columns = key.prefix, key.clinic, ",".join(key.scopes), f"{key.created_at:%Y-%m-%d}"
            typer.echo("\t".join([*columns, state]))


@keys.command()
def revoke(key: Annotated[str, typer.Argument(help="The key, or its first characters.")]) -> None:
    """Stop a key from working, at once."""
    with migrated_database(Settings()) as db:
        service.revoke(db, key)
    typer.echo("Revoked.")


@clinics.command("list")
def list_clinics() -> None:
    """Print each clinic and its time zone."""
    with migrated_database(Settings()) as db:
        for name, timezone in clinic_service.timezones(db).items():
            typer.echo(f"{name}\t{timezone}")


@clinics.command()
def set_timezone(clinic: str, timezone: str) -> None:
    """Set the zone, such as Europe/Berlin, of later uploads whose time names none."""
    with migrated_database(Settings()) as db:
        clinic_service.set_timezone(db, clinic, timezone)
