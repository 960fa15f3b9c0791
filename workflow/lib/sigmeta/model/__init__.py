"""A fitted predictor, and its file format."""
