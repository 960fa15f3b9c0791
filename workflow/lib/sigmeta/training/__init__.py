"""Training of a method: views, tuning and calibration."""
