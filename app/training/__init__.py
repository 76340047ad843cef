"""Learners, feature selection, evaluation and the recipes that join them."""
