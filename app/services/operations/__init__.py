"""Running the service: jobs, health, metrics and the demo."""
