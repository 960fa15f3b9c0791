"""numpydoc fragments that several estimators share, and the decorator that inserts them."""

from string import Template

_SCORING_INPUT = """\
X : array-like of shape (n_samples, n_genes)
    The same columns as in `fit`, on the same scale."""

_CV = """\
cv : int, cross-validation splitter or iterable, default=5
    A fold count, a scikit-learn splitter, or (train, test) index pairs."""

_RANDOM_STATE = """\
random_state : int or None, default=0
    Seed of the fold assignment, and of any other random step."""

_TOL = """\
tol : float, default=0.005
    The largest violation of optimality, as a fraction of the penalty's gradient."""

_PATH_Y = """\
y : array-like of shape (n_samples,), (n_samples, 2) or (n_samples, 3)
    Class labels or numbers. For a Cox model, the columns time and event (1 or 0), and
    optionally a stratum number."""

_CLASSES = """\
classes_ : ndarray of shape (n_classes,)
    The sorted class labels."""

_TUNING = """\
tuning_ : DataFrame
    One row for each cross-validated candidate, with its `curve`, `penalty`, `genes` and `cost`."""

_FRAGMENTS = {
    "classes": _CLASSES,
    "tol": _TOL,
    "path_y": _PATH_Y,
    "lambda1": """\
lambda1 : int or array-like, default=50
    The candidate sparsity penalties, or the size of an automatic grid. That grid descends
    geometrically from the smallest penalty at which every coefficient is zero.""",
    "path_parameters": f"""\
{_CV}
scoring : {{"deviance", "shrunk_deviance", "accuracy"}}, default="deviance"
    The cost that tuning minimises; ties go to the larger lambda1. "shrunk_deviance" is the lowest
    deviance over several shrinkage factors of the scores, so it tolerates overconfidence.
    "accuracy" requires a classifier.
max_genes : int or None, default=None
    A path ends before it selects more genes than this.
{_TOL}
{_RANDOM_STATE}""",
    "path_attributes": f"""\
coef_ : ndarray of shape (n_genes,)
    The coefficients for a row of an unknown block.
intercept_ : float
    The intercept for a row of an unknown block.
blocks_ : ndarray of shape (n_blocks,)
    The sorted block names.
block_coef_ : ndarray of shape (n_blocks, n_genes)
    Each block's coefficients.
block_intercept_ : ndarray of shape (n_blocks,)
    Each block's intercept.
lambda1_, lambda2_ : float
    The selected penalties.
lambda2_grid_ : list of length n_lambda2
    The candidates for lambda2.
lambda1_grid_ : ndarray of shape (n_lambda2, n_lambda1)
    The candidates for lambda1, at each lambda2.
cv_loss_ : ndarray of shape (n_lambda2, n_lambda1)
    The mean held-out log loss, squared error or negative log partial likelihood. NaN after the
    end of a path.
cv_cost_ : ndarray of shape (n_lambda2, n_lambda1)
    The mean held-out cost under `scoring`. For "accuracy" it is the error rate.
cv_genes_ : ndarray of shape (n_lambda2, n_lambda1)
    The number of genes in the fit to all rows.
held_out_ : ndarray of shape (n_samples,)
    Each row's linear predictor at the selected penalties, from the folds that tested it.
{_TUNING}""",
    "path_fit_parameters": f"""\
Parameters
----------
X : array-like of shape (n_samples, n_genes)
    Used as given, so standardise it first.
{_PATH_Y}
blocks : array-like of shape (n_samples,) or None, default=None
    Each row's block, such as its cohort or view. None means one block.
groups : array-like of shape (n_samples,) or None, default=None
    Rows of one group, such as a patient, share a fold. If None, blocks that are views of the same
    samples are detected and grouped by sample.""",
    "path_predict_parameters": f"""\
Parameters
----------
{_SCORING_INPUT}
blocks : array-like of shape (n_samples,) or None, default=None
    Each row's block. A row whose block is not in `blocks_` uses `coef_` and `intercept_`.""",
    "group_parameters": """\
clusters : sequence, mapping, HybridClusters or None, default=None
    Each cluster's column indices, optionally by name. Clusters may overlap, and a column in no
    cluster is excluded. A `HybridClusters` instead screens and clusters within each fold. None
    means `HybridClusters()`.
lambda1 : int or array-like, default=50
    The candidate penalties, or the size of an automatic geometric grid.
depth : float or None, default=None
    Ratio of the smallest to the largest automatic lambda1. None means 0.05.""",
    "group_attributes": """\
cluster_ : ndarray of shape (n_genes,)
    The name of the cluster with the largest copy of each gene's coefficient; "" if in no cluster.
gene_notes_ : dict of str to ndarray
    `cluster_` under the key "cluster", as a column for the signature table.
coef_path_ : ndarray of shape (n_points, n_genes)
    The coefficients at each lambda1 within `max_genes`, largest penalty first.""",
    "classifier_parameters": f"""\
{_CV}
scoring : {{"deviance", "accuracy"}}, default="deviance"
    The cost that tuning minimises: the mean log loss, or the error rate.
max_genes : int or None, default=None
    The maximum number of genes in a cross-validated candidate.
{_RANDOM_STATE}""",
    "classifier_attributes": f"""\
{_CLASSES}
scorer_ : Scorer
    The fitted scoring function.
held_out_ : ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
    Each sample's scores from the folds that tested it. Set only by cross-validation.
{_TUNING}""",
    "classifier_fit_parameters": """\
Parameters
----------
X : array-like of shape (n_samples, n_genes)
    Expression values, with none missing.
y : array-like of shape (n_samples,)
    Class labels.
blocks : array-like or None, default=None
    Ignored. It is accepted so that all estimators have the same signature.
groups : array-like of shape (n_samples,) or None, default=None
    Rows of one group, such as a patient, share a fold.""",
    "classifier_predict_parameters": f"""\
Parameters
----------
{_SCORING_INPUT}""",
    "returns_self": """\
Returns
-------
self""",
    "returns_search": """\
Returns
-------
SearchResult
    The candidates' costs and held-out scores. Its `apply_candidate` completes the fit.""",
    "returns_probabilities": """\
Returns
-------
ndarray of shape (n_samples, n_classes)
    Columns are in the order of `classes_`.""",
    "returns_labels": """\
Returns
-------
ndarray of shape (n_samples,)
    Labels from `classes_`.""",
}


def fill_docstring[T](definition: T) -> T:
    """Replace each `$name` in the docstring of a class or function by the fragment of that name."""
    if definition.__doc__:  # `python -OO` removes docstrings
        definition.__doc__ = Template(definition.__doc__).substitute(_FRAGMENTS)
    return definition
