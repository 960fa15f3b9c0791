"""Conversion of tables to labelled cohorts of log2 values by gene, and their merge into a study."""
