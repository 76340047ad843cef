"""What routes share: callers, bodies, errors and middleware."""
