"""The three simulated designs of the shrunken centroids paper."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmeta.config.methods import METHODS, get_method_title
from sigmeta.estimators.centroids import ShrunkenCentroids
from sigmeta.stats.folds import derive_seed
from sigmeta.utils.arrays import Floats, Ints

CENTROID_METHODS = ["nsc", "adaptive_nsc", "alp_nsc", "ahp_nsc"]


@dataclass(frozen=True)
class Design:
    """The class sizes, gene counts and effect size of one simulated design."""

    class_sizes: tuple[int, ...]
    total_gene_count: int
    relevant_gene_count: int
    class_mean_difference: float  # between consecutive classes, in each relevant gene

    def simulate_samples(
        self, rng: np.random.Generator, size_multiplier: int = 1
    ) -> tuple[Floats, Ints]:
        """Return X (n_samples, n_genes) and y, with the class sizes times `size_multiplier`."""
        y = np.repeat(
            np.arange(len(self.class_sizes)), np.multiply(self.class_sizes, size_multiplier)
        )
        X = rng.standard_normal((len(y), self.total_gene_count), np.float32)
        X[:, : self.relevant_gene_count] += self.class_mean_difference * y[:, None]
        return X, y


DESIGNS = {
    "70-30": Design((70, 30), 10_000, 20, 1.0),
    "20-100-20": Design((20, 100, 20), 4000, 2, 2.5),
    "100-20-100": Design((100, 20, 100), 4000, 2, 2.5),
}


def run_design(name: str, replicate_numbers: Iterable[int], seed: int) -> pd.DataFrame:
    """Simulate the design `name`, and return one row per replicate, offset and method.

    Each method is fitted with no offset and with the median offset. The oracle is given only the
    relevant genes.
    """
    design, rows = DESIGNS[name], []
    for replicate_number in replicate_numbers:
        rng = np.random.default_rng(derive_seed(seed, "centroids", name, replicate_number))
        (X, y), (X_test, y_test) = (
            design.simulate_samples(rng),
            design.simulate_samples(rng, size_multiplier=10),
        )
        for offset in (0.0, "median"):
            for method in ["Oracle", *CENTROID_METHODS]:
                gene_count = (
                    design.relevant_gene_count if method == "Oracle" else design.total_gene_count
                )
                penalty = METHODS.get(method, METHODS["nsc"]).fixed_settings["penalty"]
                model = ShrunkenCentroids(penalty, offset=offset, scoring="accuracy")
                is_selected = model.fit(X[:, :gene_count], y).scorer_.importance != 0
                rows.append(
                    {
                        "design": name,
                        "offset": "median" if offset else "none",
                        "method": get_method_title(method),
                        "test_error": np.mean(model.predict(X_test[:, :gene_count]) != y_test),
                        "relevant": is_selected[: design.relevant_gene_count].sum(),
                        "irrelevant": is_selected[design.relevant_gene_count :].sum(),
                    }
                )
    return pd.DataFrame(rows)
