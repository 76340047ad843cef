"""The inputs that a sender may give with an exam, and their validation."""
