"""What a sender may state."""
