"""Values as documents for people."""
