"""Splits, held-out predictions and their metrics, computed the same way for every method."""
