"""Synthetic problems that resemble real merged cohorts."""

import numpy as np


def make_stacked_views(samples=282, genes=11_959, views=3, folds=5, seed=0):
    """Return X, y, view and fold indices: 30 latent factors, 50 causal genes, noisy views."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(30, genes)) * np.linspace(1.5, 0.3, 30)[:, None] / np.sqrt(30)
    X = rng.normal(size=(samples, 30)) @ loadings + rng.normal(size=(samples, genes))
    signal = X[:, :50] @ rng.normal(size=50)
    y = (3 * signal / signal.std() + rng.logistic(size=samples) > 0).astype(float)
    stack = np.vstack([X + 0.06 * rng.normal(size=X.shape) for _ in range(views)])
    stack = (stack - stack.mean(axis=0)) / stack.std(axis=0)
    fold = rng.permutation(samples) % folds
    return stack, np.tile(y, views), np.repeat(np.arange(views), samples), np.tile(fold, views)
