"""Baseline methods. Each scores the complete left-out cohort, standardised, as `Z_test`."""

from tests.benchmarks.timing import run_r

# isort: split
import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from sigmeta.preprocessing.moments import compute_z_scores
from sigmeta.scoring.level_error import HeldOutScores
from sigmeta.stats.meta_analysis import pool_random_effects

FAMILIES = {
    "two classes": "binomial",
    "several classes": "multinomial",
    "survival": "cox",
    "continuous": "gaussian",
}
GLMNET = """
suppressMessages({library(sva); library(glmnet)}); set.seed(1)
cohort <- input("cohort"); X <- input("X", length(cohort)); y <- input("y", length(cohort))
weights <- input("weights")
y <- switch(family, cox = stratifySurv(survival::Surv(y[, 1] + 1e-3, y[, 2]), cohort),
            gaussian = y[, 1] - ave(y[, 1], cohort), factor(y[, 1]))
merged <- scale(t(suppressMessages(ComBat(t(X), cohort))))
merged[is.na(merged)] <- 0
model <- cv.glmnet(merged, y, weights, family = family, alpha = 0.9, nfolds = 5)
output("scores", predict(model, input("new", file.size("new") / 8 / ncol(X)), s = "lambda.min"))
output("genes", model$nzero[model$lambda == model$lambda.min])
"""


def predict_with_combat_glmnet(outcome, X, Z, y, cohorts, Z_test):
    """Return the scores and gene count of ComBat with glmnet, as in metapredict.

    Classes are weighted equally.
    """
    family, cohort = FAMILIES[outcome.kind], np.unique(cohorts, return_inverse=True)[1]
    imputed = np.empty_like(X)
    for in_cohort in cohort == np.unique(cohort)[:, None]:
        cohort_values = (X[in_cohort] - np.nanmean(X[in_cohort])) / np.nanstd(X[in_cohort])
        imputed[in_cohort] = np.nan_to_num(
            np.where(np.isnan(cohort_values), np.nanmean(cohort_values, axis=0), cohort_values)
        )
    weights = outcome.compute_null_residuals(y)[1]
    r_outputs = run_r(
        f'family <- "{family}"' + GLMNET, X=imputed, y=y, cohort=cohort, new=Z_test, weights=weights
    )
    return r_outputs["scores"].reshape(-1, len(Z_test)).T.squeeze(), r_outputs["genes"].item()


def predict_with_random_forest(outcome, X, Z, y, cohorts, Z_test):
    """Return the scores of a 500-tree random forest, and NaN as the gene count.

    For survival, the trees are fitted to martingale residuals.
    """
    options = {"n_estimators": 500, "max_features": "sqrt", "random_state": 1}
    if y.ndim > 1:
        random_forest = RandomForestRegressor(min_samples_leaf=5, **options)
        return random_forest.fit(Z, outcome.compute_null_residuals(y)[0]).predict(Z_test), np.nan
    random_forest = RandomForestClassifier(**options).fit(Z, y)
    votes = random_forest.predict_proba(Z_test) / np.bincount(y)
    return (votes[:, 1] - votes[:, 0] if votes.shape[1] == 2 else votes), np.nan


def predict_with_effect_score(outcome, X, Z, y, cohorts, Z_test, gene_count=50):
    """Return scores like MetaIntegrator's, and the gene count.

    A score is the mean of the upregulated genes minus the mean of the downregulated genes.
    """
    score_count = len(outcome.coefficient_columns)
    contrasts = (
        [(y == k) * (score_count - 1) for k in range(score_count)] if score_count > 1 else [y]
    )
    scores = []
    for contrast in contrasts:
        cohort_effects = np.array(
            [
                outcome.compute_gene_effects(Z[cohorts == c], contrast[cohorts == c])
                for c in set(cohorts)
            ]
        )
        cohort_effects = cohort_effects[np.isfinite(cohort_effects[:, 0]).any(axis=1)]
        pooled = np.array(
            [
                pool_random_effects(*gene_effects)[:2]
                for gene_effects in cohort_effects.transpose(2, 1, 0)
            ]
        )
        z_statistics = np.nan_to_num(pooled[:, 0] / np.sqrt(pooled[:, 1]))
        top_genes = np.argsort(-abs(z_statistics))[:gene_count]
        scores.append(
            compute_z_scores(Z_test[:, top_genes] @ np.sign(z_statistics[top_genes, None]))[:, 0]
        )
    return np.transpose(scores).squeeze(), gene_count * len(contrasts)


BASELINES = {
    "combat_glmnet": predict_with_combat_glmnet,
    "forest": predict_with_random_forest,
    "effect_score": predict_with_effect_score,
}


def evaluate_baselines(study, train, test):
    """Yield each baseline's name and its metrics on the rows `test`."""
    outcome, cohorts = study.outcome, study.cohorts[train]
    X = study.X[:, study.find_expressed_genes(train)]
    y, y_test = (outcome.encode_response(study.samples.iloc[rows]) for rows in (train, test))
    Z = np.empty_like(X[train])
    for name in set(cohorts):
        Z[cohorts == name] = compute_z_scores(X[train][cohorts == name])
    for name, predict_scores in BASELINES.items():
        scores, genes = predict_scores(outcome, X[train], Z, y, cohorts, compute_z_scores(X[test]))
        fitted_outcome = outcome.fit_to_held_out(
            y, HeldOutScores(np.zeros((len(y), *scores.shape[1:])), np.zeros(len(y), int))
        )
        table = fitted_outcome.make_prediction_columns(scores).assign(
            cohort="", patient=range(len(test))
        )
        table[outcome.truth_columns] = study.samples[outcome.truth_columns].iloc[test].to_numpy()
        row = {
            "score": outcome.compute_discrimination(y_test, outcome.get_ranking_scores(table)),
            "genes": genes,
        }
        if "label" in table:
            row["balanced"] = outcome.compute_metrics(table)["balanced_accuracy"]
        yield name, row
