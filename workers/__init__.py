"""The two ways to run jobs: Celery workers, and the runner embedded in `papilla serve`."""
