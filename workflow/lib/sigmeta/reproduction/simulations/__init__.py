"""Data drawn from known models, and the papers' experiments."""
