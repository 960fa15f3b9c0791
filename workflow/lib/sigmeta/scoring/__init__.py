"""A predictor's parts: aligners, scorers, calibrators and sample quality control."""
