"""The first release's source, to run side by side. It needs the repository's history."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.yardstick import ROOT

COMMIT = "52a8070"
PAPILLA = [sys.executable, "-c", "from app.cli.main import main; main()"]
"""The command, from the source in the working directory."""


@contextlib.contextmanager
def checkout():
    with tempfile.TemporaryDirectory() as folder:
        packed = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=packed, check=True)
        yield Path(folder)
