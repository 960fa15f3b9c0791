"""Metrics, meta-analysis, survival statistics and folds."""
