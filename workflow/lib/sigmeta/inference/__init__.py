"""Applying a saved model: prediction and anchoring, and their inputs."""
