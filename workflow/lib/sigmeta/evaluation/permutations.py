"""The permutation test: the whole cross-validation, rerun on shuffled outcomes."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from sigmeta.cohorts.study import Study
from sigmeta.config.study import Evaluation, Fitting
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import make_splits
from sigmeta.evaluation.tables import collect_predictions, tabulate_performance
from sigmeta.stats.folds import derive_seed

log = logging.getLogger(__name__)


def permute_outcomes(study: Study, rng: np.random.Generator) -> Study:
    """Permute training outcomes among patients with equal cohort lists, and within each patient."""
    samples, source_rows = study.samples, np.arange(len(study.samples))
    patients_by_cohorts, cohorts = defaultdict(list), study.cohorts
    for rows in samples.iloc[study.get_role_rows("train")].groupby("patient").groups.values():
        patients_by_cohorts[tuple(cohorts[rows])].append(rows)
    for _, patients in sorted(patients_by_cohorts.items()):
        source_rows[np.array(patients)] = rng.permuted(rng.permutation(patients), axis=1)
    outcome_columns = study.outcome.truth_columns
    return replace(
        study,
        samples=samples.assign(
            **{name: samples[name].to_numpy()[source_rows] for name in outcome_columns}
        ),
    )


def run_permutations(
    study: Study, numbers: Iterable[int], fitting: Fitting, plan: Evaluation, seed: int
) -> pd.DataFrame:
    """Return each method's pooled cross-validated performance under each permutation."""
    tables, engine = [], Engine(study, fitting, seed, panel_sizes=None)
    for number in numbers:
        log.info("Permutation %d", number)
        permutation_seed = derive_seed(seed, "permutation", number)
        permuted_study = permute_outcomes(
            replace(study, covariates=pd.DataFrame()), np.random.default_rng(permutation_seed)
        )
        splits = make_splits(permuted_study, plan, permutation_seed)
        splits = [split for split in splits if "cv" in split.held_out]
        results = engine.replace_outcomes(permuted_study, permutation_seed).evaluate_splits(splits)
        table = tabulate_performance(
            collect_predictions(results, permuted_study, splits, fitting.method_keys), study.outcome
        )
        tables.append(table[table["cohort"] == "all"])
    return pd.concat(tables)
