"""`papilla upload`."""

import ssl
from pathlib import Path
from typing import Annotated

import typer

from app.cli.progress import progress_bars
from app.settings import Settings


def upload(
    manifest: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Maps and fields.")],
    url: Annotated[str, typer.Option(help="Papilla's address: https://HOST.")],
    key: Annotated[
        str, typer.Option(envvar="PAPILLA_KEY", help="Prefer the variable: others can see options.")
    ],
    parallel: Annotated[int, typer.Option(min=1, max=32, help="Uploads at a time.")] = 4,
) -> None:
    """Send an archive as backfill. Run it again to resume. Exits with 1 if any row was refused."""
    import httpx

    from app.formats.tables.manifest import read_manifest
    from app.services.offline import archive

    if not url.startswith(("http://", "https://")):
        raise typer.BadParameter("It must start with https:// or http://.", param_hint="--url")
    entries, journal = read_manifest(manifest), Settings().data_dir.expanduser() / "uploaded.txt"
    headers = {"Authorization": f"Bearer {key.strip()}"}
    # The system's certificates, since a hospital usually has an authority of its own.
    trusted = ssl.create_default_context()
    with (
        httpx.Client(base_url=url, headers=headers, timeout=120, verify=trusted) as client,
        progress_bars() as progress,
    ):
        tally = archive.send(client, entries, journal, parallel, progress)
    for entry, why in tally.refused:
        typer.echo(f"Refused: row {entry.row} ({entry.path.name}): {why}")
    typer.echo(f"{tally.sent} sent, {tally.skipped} sent before, {len(tally.refused)} refused.")
    raise typer.Exit(1 if tally.refused else 0)
