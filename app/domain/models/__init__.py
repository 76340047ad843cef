"""The words of training and evaluation."""
