"""What every use case runs on: its context, child processes, logs and limits."""
