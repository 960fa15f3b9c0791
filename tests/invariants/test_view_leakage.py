"""Noise scores at chance when an estimator's blocks are views of the same samples."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import KFold

import sigmeta
from sigmeta.estimators.view_groups import infer_view_groups

SAMPLE_COUNT, GENE_COUNT, VIEW_COUNT = 40, 100, 3
BLOCKS = np.repeat(np.arange(VIEW_COUNT), SAMPLE_COUNT)
SAMPLE_IDS = np.tile(np.arange(SAMPLE_COUNT), VIEW_COUNT)
RESPONSES = {
    sigmeta.DataSharedLogisticCV: SAMPLE_IDS % 2,
    sigmeta.DataSharedMultinomialCV: SAMPLE_IDS % 3,
    sigmeta.DataSharedRegressionCV: np.sin(SAMPLE_IDS),
    sigmeta.DataSharedCoxCV: np.column_stack([SAMPLE_IDS + 1, SAMPLE_IDS % 4 > 0]),
    sigmeta.SparseGroupLogisticCV: SAMPLE_IDS % 2,
}


def make_views(rng, noise):
    """Each view adds an offset to each gene, and normal noise of standard deviation `noise`."""
    values = rng.normal(size=(SAMPLE_COUNT, GENE_COUNT))[SAMPLE_IDS]
    offsets = rng.normal(size=(VIEW_COUNT, GENE_COUNT))[BLOCKS]
    return values + offsets + noise * rng.normal(size=values.shape)


@pytest.mark.parametrize("estimator_class", RESPONSES)
@pytest.mark.parametrize(("shuffled", "noise"), [(False, 1.0), (True, 0.3)])
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 99))
def test_views_of_one_sample_share_a_fold_without_groups(estimator_class, shuffled, noise, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(BLOCKS)) if shuffled else np.arange(len(BLOCKS))
    arguments = make_views(rng, noise)[rows], RESPONSES[estimator_class][rows], BLOCKS[rows]
    model = estimator_class(5, [0.1], depth=0.2)
    sample_ids = SAMPLE_IDS[rows]
    first_rows = np.unique(sample_ids, return_index=True)[1]
    groups = np.argsort(np.argsort(first_rows))[sample_ids]
    expected = clone(model).fit(*arguments, groups=groups).cv_loss_
    np.testing.assert_allclose(model.fit(*arguments).cv_loss_, expected)


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_explicit_folds_that_separate_views_are_refused():
    X = make_views(np.random.default_rng(0), 0.1)
    with pytest.raises(sigmeta.InputError, match="`groups`"):
        sigmeta.DataSharedLogisticCV(5, [0.1], cv=KFold(3)).fit(X, SAMPLE_IDS % 2, BLOCKS)


@pytest.mark.parametrize("gene_count", [1, 2, 5, 100])
def test_independent_cohorts_keep_their_folds(gene_count):
    y = SAMPLE_IDS % 2
    X = np.random.default_rng(0).normal(size=(len(y), gene_count)) + 2 * y[:, None]
    model = sigmeta.DataSharedLogisticCV(5, [0.1])
    row_names = [f"{index:03}" for index in range(len(y))]
    expected = clone(model).fit(X, y, BLOCKS, groups=row_names).cv_loss_
    np.testing.assert_allclose(model.fit(X, y, BLOCKS).cv_loss_, expected)


@pytest.mark.parametrize("moved_rows", [np.arange(1, 100, 2), np.arange(60, 100)])
def test_partly_reordered_view_is_paired_by_value(moved_rows):
    rng, order = np.random.default_rng(0), np.arange(100)
    order[moved_rows] = np.roll(moved_rows, 1)
    first_view = rng.normal(size=(100, 600))
    second_view = first_view[order] + rng.normal(0, 0.2, first_view.shape)
    samples = infer_view_groups(np.vstack([first_view, second_view]), np.repeat([0, 1], 100))
    np.testing.assert_array_equal(samples, np.concatenate([np.arange(100), order]))


@pytest.mark.parametrize("moved_row_count", [2, 3, 4])
def test_few_reordered_rows_share_group_with_their_samples(moved_row_count):
    rng, order = np.random.default_rng(0), np.arange(100)
    order[:moved_row_count] = np.roll(order[:moved_row_count], 1)
    first_view = rng.normal(size=(100, 600))
    second_view = first_view[order] + rng.normal(0, 0.2, first_view.shape)
    samples = infer_view_groups(np.vstack([first_view, second_view]), np.repeat([0, 1], 100))
    np.testing.assert_array_equal(samples[100:], samples[order])
    assert len(set(samples)) > 100 - moved_row_count
