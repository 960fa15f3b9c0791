"""Principal components of the training samples, before and after each view."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from sigmeta.cohorts.study import Study
from sigmeta.preprocessing.kmeans import project_onto_components
from sigmeta.preprocessing.moments import compute_observed_mean, fill_missing_with_zero
from sigmeta.preprocessing.views import Views
from sigmeta.utils.arrays import Floats, Ints, mask_known_names, select_masked_columns
from sigmeta.utils.threads import limit_blas_threads

_COMPONENT_COUNT = 10
_MAX_NEIGHBOUR_COUNT = 10  # nearest samples over which mixing is measured


@dataclass(frozen=True)
class Embedding:
    """Principal component scores, and how well cohorts mix in them."""

    points: Floats  # (samples, components)
    explained: Floats  # each component's fraction of the variance
    mixing: float  # about 1 when cohorts are mixed at random, 0 when they are separated
    min_mixing: float  # of fully separated cohorts, which may be smaller than the neighbourhood


def embed_views(study: Study, views: Views, names: Collection[str]) -> dict[str, Embedding]:
    """Embed each view in `names`. The name "before" selects the unmerged values."""
    rows, gene_mask = study.get_role_rows("train"), mask_known_names(study.genes, views.genes)
    return {
        name: embed_unmerged_values(select_masked_columns(study.X[rows], gene_mask), views.cohort)
        if name == "before"
        else compute_embedding(views.values[name], views.cohort)
        for name in names
    }


def embed_unmerged_values(X: Floats, cohort: Ints) -> Embedding:
    """Embed the log values `X` (samples, genes), with each gene's mean for its missing values."""
    centred = np.subtract(X, compute_observed_mean(X), out=np.empty(X.shape, np.float32))
    return compute_embedding(fill_missing_with_zero(centred), cohort)


@limit_blas_threads()  # BLAS rounds differently with each number of threads
def compute_embedding(X: Floats, cohort: Ints) -> Embedding:
    """Return the principal components of (samples, genes) `X`, and the cohorts' mixing."""
    centred = X - X.mean(axis=0)
    reduced = project_onto_components(
        centred, 4 * _COMPONENT_COUNT, np.random.default_rng(0), rounds=2
    )
    directions, singular_values, _ = np.linalg.svd(reduced.astype(float), full_matrices=False)
    points = (directions * singular_values)[:, :_COMPONENT_COUNT]

    neighbour_count = min(_MAX_NEIGHBOUR_COUNT, len(X) // 3)
    neighbours = cdist(points, points).argsort(axis=1)[:, 1 : 1 + neighbour_count]
    expected = np.mean((len(X) - np.bincount(cohort)[cohort]) / (len(X) - 1))
    mixing = np.mean(cohort[neighbours] != cohort[:, None]) / expected if expected else np.nan
    min_fraction = np.mean((1 - (np.bincount(cohort)[cohort] - 1) / neighbours.shape[1]).clip(0))
    return Embedding(
        points,
        singular_values[:_COMPONENT_COUNT] ** 2 / np.vecdot(centred, centred).sum(dtype=float),
        float(mixing),
        float(min_fraction / expected) if expected else np.nan,
    )
