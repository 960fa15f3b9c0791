"""Merging cohorts without their outcomes."""
