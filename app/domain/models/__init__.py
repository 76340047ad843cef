"""The domain types of training and evaluation."""
