"""Fitting and checking the tests of loss and the forecast, on series with no labels."""
