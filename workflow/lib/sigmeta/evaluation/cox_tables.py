"""The Cox regression of survival on a held-out score and the covariates, and its diagnostics."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from sigmeta.evaluation.tables import ResultTables
from sigmeta.outcomes import Outcome, Survival
from sigmeta.outcomes.survival.tables import get_cohort_masks, standardise_risks
from sigmeta.stats.cox import CoxFit
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Array, Floats

SCORE_TERM, GLOBAL_TERM = "score (per SD)", "GLOBAL"
_MODEL_COLUMNS = ["method", "evaluation", "cohort", "adjusted", "n", "events", "term"]


def tabulate_cox_models(
    tables: ResultTables, covariates: pd.DataFrame, outcome: Outcome
) -> dict[str, pd.DataFrame]:
    """Return the tables `cox_model` and `proportional_hazards`; none unless `outcome` is survival.

    In each held-out evaluation, each method and published signature has a model for each cohort,
    and one for `all` that is stratified by cohort. A patient counts once, and the score is
    standardised within its cohort. An adjusted model adds `covariates`, which is indexed by the
    study's rows, and uses the patients who have all of them.
    """
    if not isinstance(outcome, Survival):
        return {}
    predictions, published = tables.predictions, tables.published_rows.query("scored")
    if len(published):
        predictions = pd.concat([predictions, published.assign(risk=published["score"])])
    coefficient_rows, test_rows = [], []
    for keys, scores, values, y in _iterate_model_inputs(predictions, covariates, outcome):
        labels, X = _build_design(scores, values, y)
        fit = CoxFit.fit(X, y)
        for label, beta, error in zip(labels, fit.coefficients, fit.standard_errors, strict=True):
            with np.errstate(over="ignore"):  # a covariate's unit may be far above its range
                ratios = np.exp(beta + Z_95 * error * np.array([0, -1, 1]))
            coefficient_rows.append(
                (*keys, *label, beta, error, *ratios, 2 * ndtr(-abs(beta / error)))
            )
        terms = np.array([label[0] for label in labels])
        masks = [(term, terms == term) for term in dict.fromkeys(terms.tolist())]
        for term, mask in [*masks, (GLOBAL_TERM, np.ones(len(terms), bool))]:
            statistic, degrees = fit.compute_proportional_hazards_statistic(mask)
            test_rows.append((*keys, term, statistic, degrees, chdtrc(degrees, statistic)))
    estimate_columns = ["coefficient", "standard_error", "hazard_ratio", "low", "high", "p"]
    return {
        "cox_model": pd.DataFrame(
            coefficient_rows, columns=[*_MODEL_COLUMNS, "level", "reference", *estimate_columns]
        ),
        "proportional_hazards": pd.DataFrame(
            test_rows, columns=[*_MODEL_COLUMNS, "chi_square", "df", "p"]
        ),
    }


def _iterate_model_inputs(
    predictions: pd.DataFrame, covariates: pd.DataFrame, outcome: Survival
) -> Iterator[tuple[tuple[object, ...], Floats, dict[str, Array], Floats]]:
    """Yield the key columns, scores, covariate values and `y` of each model that has an event."""
    held_out = predictions[predictions["evaluation"] != "training"]
    for keys, group in held_out.groupby(["method", "evaluation"], sort=False):
        patients = outcome.average_by_patient(group)
        y, scores = outcome.encode_response(patients), standardise_risks(patients)
        table = covariates.reindex(patients.index)
        is_complete = table.notna().all(axis=1).to_numpy()
        columns = {str(name): column.to_numpy() for name, column in table.items()}
        for cohort, cohort_mask in get_cohort_masks(patients).items():
            for is_adjusted in (False, True) if columns else (False,):
                mask = cohort_mask & (is_complete | (not is_adjusted))
                if event_count := int(y[mask, 1].sum()):
                    values = {name: column[mask] for name, column in columns.items() if is_adjusted}
                    model_keys = *keys, cohort, is_adjusted, int(mask.sum()), event_count
                    yield model_keys, scores[mask], values, y[mask]


def _build_design(
    scores: Floats, covariates: dict[str, Array], y: Floats
) -> tuple[list[tuple[str, str, str]], Floats]:
    """Return each column's term, level and reference level, and the matrix (patients, columns).

    The reference is the first level in sorted order that has an event.
    """
    columns = {(SCORE_TERM, "", ""): scores}
    for name, values in covariates.items():
        if values.dtype.kind == "f":
            columns[name, "", ""] = values
            continue
        reference = min(values[y[:, 1] == 1])
        # A constant covariate keeps one column, so that its row shows that it has no estimate.
        for level in sorted(set(values) - {reference}) or [reference]:
            columns[name, level, reference] = (values == level).astype(float)
    return list(columns), np.column_stack(list(columns.values()))
