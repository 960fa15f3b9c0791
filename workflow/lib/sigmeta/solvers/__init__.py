"""Penalised regression paths in Numba. Solvers take and return arrays only."""
