"""A complete method as one estimator: views, tuning, and the calibration of new samples."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from sigmeta.cohorts.clinical_columns import check_boundary_columns
from sigmeta.cohorts.non_expression.dataframe import resolve_frame_columns
from sigmeta.cohorts.study import PatientLinkage, Study
from sigmeta.config.outcome import DecisionSettings, require_supported_options
from sigmeta.config.study import Fitting, require_outcome_support
from sigmeta.outcomes import BinaryOutcome, Outcome, require_trainable
from sigmeta.outcomes.arguments import infer_outcome
from sigmeta.scoring.scorers import expand_binary_scores
from sigmeta.training.duplicates import link_duplicates
from sigmeta.training.method import make_training_views, train_method
from sigmeta.training.samples import TrainingData
from sigmeta.utils.arrays import Array, Floats, convert_group_names, normalise_patient_ids
from sigmeta.utils.errors import InputError
from sigmeta.utils.validation import (
    align_argument_rows,
    align_cohort_labels,
    format_sample_names,
    validate_gene_columns,
    validate_training_frame,
)

_DEFAULT_FITTING = Fitting()


def _align_argument(name: str, values: Any, X: ArrayLike) -> Any:
    """Return `values` in the order of the rows of `X`. An array's rows are paired by position."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    if isinstance(X, pd.DataFrame):
        return align_argument_rows(name, values, X).set_axis(X.index)
    return values.reset_index(drop=True)


class SignatureModel(ClassifierMixin, BaseEstimator):
    """DA-DSL-L2 or another of the workflow's methods, from log expression values to predictions.

    Parameters
    ----------
    method : str, default="da_dsl_l2"
        A method's name, as under `methods` in a config.
    settings : mapping or None, default=None
        The method's settings, as in a config, such as `{"lambda2": [0.1]}`.
    classes : sequence or None, default=None
        The classes in order; of two, the last is the positive one. None sorts the labels.
    views : sequence of str, default=("zscore", "combat", "xpn")
        The normalisers whose outputs `da_dsl_l2` stacks.
    alignment : {"ranks", "centre"}, default="ranks"
        "ranks" scores each sample from its within-sample ranks, whatever the new cohort's case
        mix. "centre" standardises each cohort, as the paper does.
    tuning : {"calibrated", "deviance", "accuracy"}, default="calibrated"
        The criterion that selects among the candidate models.
    tuning_folds : int, default=5
        The number of tuning folds. A patient's samples share a fold.
    cutoff : {"held_out", "training", "model"}, default="held_out"
        With `alignment="centre"`, whether Youden's cut-off is computed from held-out or training
        scores. "model" uses the model's probability of 0.5.
    lambda1_count : int, default=30
        The number of values of the sparsity penalty to try.
    max_genes : int or None, default=200
        The maximum number of genes in the signature.
    operating_point : mapping or None, default=None
        For two classes, `{"sensitivity": 0.9}` or `{"specificity": 0.9}` sets the cut-off of
        `predict`, allowing for the shift between cohorts. None cuts at even odds.
    prevalence : float or None, default=None
        For two classes, the fraction of positive cases that `predict_proba` assumes. It does not
        change `predict`. None means equally likely classes.
    gene_sets : mapping of str to sequence of str, or None, default=None
        The genes of each pathway, for the group methods.
    keep : str or sequence of str, default=()
        Columns of `X` that are genes, but that `fit` would reject as possible clinical variables.
    random_state : int, default=0
        The random seed.

    Attributes
    ----------
    signature_ : DataFrame
        One row for each selected gene, with its rank and coefficients.
    coef_ : ndarray of shape (n_genes,), (1, n_genes) or (n_classes, n_genes)
        The coefficient of each column of `X` for a new cohort, for standardised values as in
        `signature_`, and 0 outside the signature. It is 1D for survival and continuous outcomes.
        A nonlinear method has none.
    predictor_ : Predictor
        The fitted model, which `save_model` stores.
    fit_ : Fit
        The tuning table and the held-out scores.
    classes_ : ndarray of shape (n_classes,)
        The class labels; empty for a survival or continuous outcome.
    """

    __metadata_request__fit: ClassVar = {"cohorts": True, "patients": True}
    __metadata_request__predict: ClassVar = {"cohorts": True}
    __metadata_request__predict_proba: ClassVar = {"cohorts": True}
    __metadata_request__decision_function: ClassVar = {"cohorts": True}
    __metadata_request__score: ClassVar = {"cohorts": True}

    def __init__(
        self,
        method: str = _DEFAULT_FITTING.methods[0].name,
        settings: Mapping[str, Any] | None = None,
        *,
        classes: Sequence[Any] | None = None,
        views: Sequence[str] = tuple(_DEFAULT_FITTING.views),
        alignment: str | None = _DEFAULT_FITTING.alignment,
        tuning: str | None = _DEFAULT_FITTING.tuning,
        tuning_folds: int = _DEFAULT_FITTING.tuning_folds,
        cutoff: str = _DEFAULT_FITTING.cutoff,
        lambda1_count: int = _DEFAULT_FITTING.lambda1_count,
        max_genes: int | None = _DEFAULT_FITTING.max_genes,
        operating_point: Mapping[str, float] | None = None,
        prevalence: float | None = None,
        gene_sets: Mapping[str, Sequence[str]] | None = None,
        keep: Sequence[str] | str = (),
        random_state: int = 0,
    ):
        self.method = method
        self.settings = settings
        self.classes = classes
        self.views = views
        self.alignment = alignment
        self.tuning = tuning
        self.tuning_folds = tuning_folds
        self.cutoff = cutoff
        self.lambda1_count = lambda1_count
        self.max_genes = max_genes
        self.operating_point = operating_point
        self.prevalence = prevalence
        self.gene_sets = gene_sets
        self.keep = keep
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        cohorts: ArrayLike | None = None,
        patients: ArrayLike | None = None,
    ) -> Self:
        """Normalise the cohorts, then tune, fit and calibrate the model.

        If `X` is a data frame, a series or data frame passed as `y`, `cohorts` or `patients` is
        aligned with it by index.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            Log expression values, which may be NaN.
        y : array-like of shape (n_samples,) or (n_samples, 2)
            Class labels, numbers, or for survival the columns time and event. Integers with up to
            12 distinct values are classes, unless they are in a series named `value`.
        cohorts : array-like of shape (n_samples,) or None, default=None
            Each sample's cohort. None means one cohort.
        patients : array-like of shape (n_samples,) or None, default=None
            Each sample's patient ID, which denotes the same patient in every cohort. Undeclared
            replicates are detected and linked as one patient.

        Returns
        -------
        self
        """
        boundary_columns = (
            resolve_frame_columns(X, (), self.keep)[1] if isinstance(X, pd.DataFrame) else {}
        )
        frame = self._convert_to_gene_frame(X, reset=True)
        y, patients = _align_argument("y", y, X), _align_argument("patients", patients, X)
        if cohorts is not None:
            cohorts = align_cohort_labels(_align_argument("cohorts", cohorts, X), frame)
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        outcome, truth, self.classes_ = infer_outcome(y, self.classes)
        outcome = self._apply_decision_settings(outcome)
        if len(truth) != len(frame):
            raise InputError(
                f"X has {len(frame)} samples and y has {len(truth)}; expected equal counts. "
                "Samples are rows: transpose X if its rows are genes."
            )
        cohort_names = convert_group_names(cohorts, len(frame))
        default_ids = cohort_names + "/#" + np.arange(len(frame)).astype(str)
        samples = truth.assign(
            cohort=cohort_names, patient=normalise_patient_ids(patients, default_ids)
        )
        require_trainable(outcome, outcome.encode_response(samples), cohort_names)

        fitting, genes, seed = (
            self._build_fitting_config(),
            frame.columns.to_numpy(str),
            self.random_state,
        )
        require_outcome_support(fitting.methods, outcome.kind)
        values = frame.to_numpy(float)
        study_samples = samples.reset_index(drop=True).assign(
            origin=cohort_names, sample=format_sample_names(frame.index), role="train"
        )
        finite_values = np.where(np.isfinite(values), values, np.nan)
        study = Study(
            finite_values,
            genes,
            study_samples,
            pd.DataFrame(index=study_samples.index),
            outcome,
            {},
            {},
        )
        is_declared = normalise_patient_ids(patients, np.full(len(frame), "")) != ""
        study = replace(
            study, linkage=PatientLinkage(pd.Series(np.where(is_declared, "global", "")))
        )
        check_boundary_columns(study, dict.fromkeys(study.cohort_names, boundary_columns))
        samples["patient"] = link_duplicates(study)[0].samples["patient"].to_numpy()
        views = make_training_views(fitting, values, genes, cohort_names, seed)
        data = TrainingData(views, samples, outcome.resolve_defaults(samples))
        [trained] = train_method(data, fitting, fitting.methods[0], seed, self.gene_sets or {})
        self.predictor_ = trained.predictor.attach_training_fingerprints(
            frame[views.genes].to_numpy(float), views.cohort
        )
        self.fit_, self.signature_ = trained.fit, trained.signature
        self._column_indices = pd.Index(genes).get_indexer(views.genes)
        return self

    @property
    def coef_(self) -> Floats:
        """The coefficients by column of `X`."""
        check_is_fitted(self, "predictor_")
        if (coefficients := self.predictor_.scorer.coefficients) is None:
            raise AttributeError(f"`method` '{self.method}' is nonlinear, and has no `coef_`.")
        by_column = np.zeros((self.n_features_in_, *coefficients.shape[1:]))
        by_column[self._column_indices] = coefficients
        return np.atleast_2d(by_column.T) if len(self.classes_) else by_column

    def get_support(self, indices: bool = False) -> Array:
        """Return which columns of `X` are in the signature.

        Prediction needs the other columns too, since each sample is ranked among all its genes.

        Parameters
        ----------
        indices : bool, default=False
            Whether to return column indices instead of a mask.

        Returns
        -------
        ndarray of shape (n_genes,), or (n_selected_genes,) with `indices`
        """
        check_is_fitted(self, "predictor_")
        is_selected = np.zeros(self.n_features_in_, bool)
        is_selected[self._column_indices] = self.predictor_.scorer.importance > 0
        return np.flatnonzero(is_selected) if indices else is_selected

    def decision_function(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> Floats:
        """Return the calibrated scores. For two classes, they are log-odds minus the cut-off.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            Log expression values. A data frame's genes are matched by name, an array's by position.
        cohorts : array-like of shape (n_samples,) or None, default=None
            Each sample's cohort. None treats all the samples as one new cohort.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_classes) for three or more classes
            NaN for a sample that cannot be scored.
        """
        scores, outcome = self._compute_scores(X, cohorts, for_calls=True), self.predictor_.outcome
        return scores - outcome.cutoff if isinstance(outcome, BinaryOutcome) else scores

    def predict_proba(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> Floats:
        """Return the class probabilities. Raises InputError if the outcome has no classes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            Log expression values. A data frame's genes are matched by name, an array's by position.
        cohorts : array-like of shape (n_samples,) or None, default=None
            Each sample's cohort. None treats all the samples as one new cohort.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`. NaN for a sample that cannot be scored.
        """
        scores, outcome = self._compute_scores(X, cohorts), self.predictor_.outcome
        if isinstance(outcome, BinaryOutcome):
            scores = scores + outcome.prior_log_odds
        if not len(self.classes_):
            raise InputError(
                "`predict_proba` requires a class outcome, but this model's outcome is "
                f"'{self.predictor_.outcome.kind}'. Use `predict`."
            )
        return softmax(expand_binary_scores(scores), axis=1)

    def predict(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> Array:
        """Return each sample's class, risk score or value.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            Log expression values. A data frame's genes are matched by name, an array's by position.
        cohorts : array-like of shape (n_samples,) or None, default=None
            Each sample's cohort. None treats all the samples as one new cohort.

        Returns
        -------
        ndarray of shape (n_samples,)
            None (for classes) or NaN for a sample that cannot be scored.
        """
        scores = self.decision_function(X, cohorts)
        if not len(self.classes_):
            return scores
        class_scores = expand_binary_scores(scores)
        labels, is_unscored = (
            self.classes_[class_scores.argmax(axis=1)],
            np.isnan(class_scores).any(axis=1),
        )
        return np.where(is_unscored, np.array(None), labels) if is_unscored.any() else labels

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: Any = None,
        cohorts: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy for classes, or else the within-cohort concordance or correlation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            Log expression values. A data frame's genes are matched by name, an array's by position.
        y : array-like of shape (n_samples,) or (n_samples, 2)
            The true outcomes, as for `fit`.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Weights for the accuracy. Survival and continuous outcomes take none.
        cohorts : array-like of shape (n_samples,) or None, default=None
            Each sample's cohort. None treats all the samples as one new cohort.

        Returns
        -------
        float
        """
        y, cohorts = _align_argument("y", y, X), _align_argument("cohorts", cohorts, X)
        sample_weight = _align_argument("sample_weight", sample_weight, X)
        predicted, outcome = self.predict(X, cohorts), self.predictor_.outcome
        if len(self.classes_):
            return float(np.average(predicted == np.ravel(y), weights=sample_weight))
        if sample_weight is not None:
            raise InputError(f"The {outcome.primary_metric} takes no `sample_weight`. Remove it.")
        table = pd.DataFrame(y)
        table = table.set_axis(["value"], axis=1) if table.shape[1] == 1 else table
        _, truth, _ = infer_outcome(table)
        response = outcome.encode_response(
            truth.assign(cohort=convert_group_names(cohorts, len(truth)))
        )
        is_scored = np.isfinite(predicted)
        return outcome.compute_discrimination(response[is_scored], predicted[is_scored])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _compute_scores(
        self, X: ArrayLike, cohorts: ArrayLike | None, for_calls: bool = False
    ) -> Floats:
        check_is_fitted(self, "predictor_")
        frame = self._convert_to_gene_frame(X, reset=False)
        if cohorts is None:
            return self.predictor_.compute_scores(frame, None, for_calls)
        cohorts = np.asarray(_align_argument("cohorts", cohorts, X))
        return self.predictor_.compute_scores_by_cohort(frame, cohorts, for_calls)

    def _apply_decision_settings(self, outcome: Outcome) -> Outcome:
        settings = DecisionSettings(
            operating_point=self.operating_point, prevalence=self.prevalence
        )
        require_supported_options(fields := settings.get_decision_fields(), outcome.kind)
        return replace(outcome, **fields) if isinstance(outcome, BinaryOutcome) else outcome

    def _build_fitting_config(self) -> Fitting:
        """Return the parameters, validated like those of a config."""
        options = {key: getattr(self, key) for key in Fitting.model_fields if key != "methods"}
        return Fitting(methods=[{"name": self.method, **(self.settings or {})}], **options)

    def _convert_to_gene_frame(self, X: ArrayLike, reset: bool) -> pd.DataFrame:
        """Return `X` as a data frame. An array's genes are identified by position."""
        if isinstance(X, pd.DataFrame) and (reset or hasattr(self, "feature_names_in_")):
            frame = validate_training_frame(X) if reset else validate_gene_columns(X)
            return validate_data(self, frame, skip_check_array=True) if reset else frame
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # no feature names
            values = validate_data(self, X, reset=reset, ensure_all_finite=False)
        names = getattr(self, "feature_names_in_", None)
        return pd.DataFrame(values, columns=names).rename(columns=str)
