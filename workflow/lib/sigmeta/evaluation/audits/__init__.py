"""Checks of a study's data and results."""
