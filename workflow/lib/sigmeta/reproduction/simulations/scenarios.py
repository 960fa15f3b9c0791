"""The four simulated scenarios of the DA-DSL-L2 paper."""

from dataclasses import dataclass

import numpy as np

from sigmeta.utils.arrays import Floats, Ints

_COHORT_NUMBERS = np.arange(1, 4)
_TEN_GENE_EFFECTS = [3, 3, 3, 3, 3, 2, -2, 2, 2, -2]


@dataclass(frozen=True)
class Scenario:
    """The gene effects, correlated gene groups and cohort moments of one scenario."""

    effects: list[float]  # of the first genes; the others have none
    groups: list[range]  # genes that are mixed with the first gene of their group
    cohort_mean: Floats
    cohort_variance: Floats


_SIMILAR_COHORT_MOMENTS = np.sqrt(_COHORT_NUMBERS) - 1, np.sqrt(_COHORT_NUMBERS)
_DISTINCT_COHORT_MOMENTS = _COHORT_NUMBERS - 1.0, _COHORT_NUMBERS * 1.0
SCENARIOS = {
    1: Scenario([3] * 5, [range(5)], *_SIMILAR_COHORT_MOMENTS),
    2: Scenario([*_TEN_GENE_EFFECTS], [range(5)], *_SIMILAR_COHORT_MOMENTS),
    3: Scenario(
        [*_TEN_GENE_EFFECTS, *[3] * 20], [range(5), range(10, 30)], *_DISTINCT_COHORT_MOMENTS
    ),
    4: Scenario(
        [*[3] * 30, -2.5, 2, -1.5, 1.8, -2.5, *[3] * 40, *[2] * 25, *[3] * 30, *[2] * 70],
        [range(30), range(35, 75), range(100, 130)],
        *_DISTINCT_COHORT_MOMENTS,
    ),
}


@dataclass(frozen=True)
class SimulatedDataset:
    """One simulated dataset: X (n_samples, n_genes), labels, cohort indices and true effects."""

    X: Floats
    y: dict[str, Ints]  # by label form: "literal" and "centred"
    cohorts: Ints
    effects: Floats


def simulate_scenario(
    scenario: int,
    rho: float,
    rng: np.random.Generator,
    samples: int = 100,
    genes: int = 1000,
) -> SimulatedDataset:
    """Simulate three cohorts, each with `samples` samples and `genes` genes.

    `rho` is the weight of a group's first gene in its other genes. Centred labels are computed
    after subtracting each cohort's true mean. Literal ones are computed without that, as in the
    paper, and most cohorts of Scenarios 3 and 4 then have nearly one class.
    """
    parameters, cohorts = SCENARIOS[scenario], np.repeat(np.arange(len(_COHORT_NUMBERS)), samples)
    centred = (
        rng.normal(size=(len(cohorts), genes)) * np.sqrt(parameters.cohort_variance)[cohorts, None]
    )
    for first_gene, *other_genes in parameters.groups:
        centred[:, other_genes] = (
            rho * centred[:, [first_gene]] + (1 - rho) * centred[:, other_genes]
        )
    X = centred + parameters.cohort_mean[cohorts, None]
    effects = np.pad(np.array(parameters.effects, float), (0, genes - len(parameters.effects)))
    y = {"literal": (X @ effects > 0).astype(int), "centred": (centred @ effects > 0).astype(int)}
    return SimulatedDataset(X, y, cohorts, effects)
