"""The features that one cohort can test: genes and pathway scores. No label is read."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from sigmeta.cohorts.gene_sets import GeneSets
from sigmeta.evaluation.meta_analysis.design import average_groups
from sigmeta.preprocessing.ranks import map_ranks_to_targets
from sigmeta.utils.arrays import select_masked_columns

# A gene is tested if at least this fraction and number of its samples are informative: expressed,
# and not tied at its median. With fewer, one or two samples decide the test.
_MIN_INFORMATIVE_FRACTION = 0.1
_MIN_INFORMATIVE_COUNT = 2
# This fraction of the smallest class is also enough, so that a rare class's markers are tested.
_MIN_INFORMATIVE_CLASS_FRACTION = 0.7
_MIN_EXPRESSED_VALUE = 1.0  # one count per million, in log2(CPM + 1)
_MIN_ABUNDANCE_MAXIMUM = 5.0  # log2; data that start at 0 and end below it are not abundances
_MIN_SET_GENE_COUNT = 5  # tested genes; a set of under 10 needs half of its genes


def select_testable_genes(expression: pd.DataFrame, min_class_size: float = np.inf) -> pd.DataFrame:
    """Return the columns of `expression` (samples, genes) that are expressed and vary.

    Sequencing data are recognised by a minimum of exactly 0, so that a file and a data frame of
    the same values give the same genes. `min_class_size` is the smallest class's sample count.
    """
    values = expression.to_numpy(float)
    is_observed = np.isfinite(values)
    observed_counts = is_observed.sum(axis=0)
    if not is_observed.all():
        values = np.where(is_observed, values, np.nan)
    required_counts = np.minimum(
        _MIN_INFORMATIVE_FRACTION * observed_counts,
        _MIN_INFORMATIVE_CLASS_FRACTION * min_class_size,
    ).clip(_MIN_INFORMATIVE_COUNT)
    medians = np.take_along_axis(np.sort(values, axis=0), observed_counts[None] // 2, axis=0)
    is_testable = observed_counts - (values == medians).sum(axis=0) >= required_counts
    if is_testable.any() and np.nanmin(values) == 0 and np.nanmax(values) > _MIN_ABUNDANCE_MAXIMUM:
        is_testable &= (values >= _MIN_EXPRESSED_VALUE).sum(axis=0) >= required_counts
    return pd.DataFrame(
        select_masked_columns(values, is_testable),
        expression.index,
        expression.columns[is_testable],
        copy=False,
    )


def make_membership_matrix(gene_sets: GeneSets, genes: pd.Index) -> csr_array:
    """Return a (sets, genes) matrix that is 1 where the set has the gene."""
    columns = genes.get_indexer([gene for members in gene_sets.values() for gene in members])
    rows = np.repeat(np.arange(len(gene_sets)), [len(members) for members in gene_sets.values()])
    is_present = columns >= 0
    return csr_array(
        (np.ones(is_present.sum()), (rows[is_present], columns[is_present])),
        shape=(len(gene_sets), len(genes)),
    )


def score_gene_sets(expression: pd.DataFrame, gene_sets: GeneSets) -> pd.DataFrame:
    """Return (samples, sets) scores: the mean standardised rank of each set's genes.

    Genes are ranked within each sample, and each gene's ranks are standardised over the samples.
    Sets with too few genes in `expression` (samples, genes) are omitted, and so are sets that
    have all its genes, whose mean rank is the same in every sample.
    """
    membership = make_membership_matrix(gene_sets, expression.columns)
    set_sizes = np.array([len(members) for members in gene_sets.values()])
    gene_counts = membership.sum(axis=1)
    is_scored = gene_counts >= np.clip(set_sizes / 2, 1, _MIN_SET_GENE_COUNT)
    is_scored &= gene_counts < expression.shape[1]
    if not is_scored.any():
        return expression.iloc[:, :0]
    values = expression.to_numpy()
    # With the genes' mean ranks as targets, a missing value shifts no other gene's rank.
    targets = np.nanmean(values, axis=0).argsort().argsort().astype(float)
    ranks = map_ranks_to_targets(values, targets)
    ranks -= np.nanmean(ranks, axis=0)
    deviations = np.sqrt(np.nanmean(ranks**2, axis=0))
    ranks /= np.where(deviations > 0, deviations, np.nan)
    scores = average_groups(membership[is_scored], ranks.T)
    return pd.DataFrame(scores.T, expression.index, pd.Index(list(gene_sets))[is_scored])
