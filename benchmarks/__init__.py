"""The commands behind the figures in docs/. Run each as `python -m benchmarks.NAME`."""

import app.cli  # noqa: F401  (one BLAS thread, as in the service)
