"""The domain types that every layer shares."""
