"""One module a use case. Each owns its transaction."""
