"""The `papilla` command."""

import os
import sys

import typer

from app.cli import models
from app.domain.errors import PapillaError

cli = typer.Typer(
    help="Glaucoma decision support from optic-disc topographies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.add_typer(models.train, name="train")
cli.command()(models.evaluate)


def main() -> None:
    # The matrices are small, so BLAS threads only fight the worker processes for cores. This must
    # be set before NumPy is imported, which is why commands import what they need themselves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        cli()
    except (PapillaError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
