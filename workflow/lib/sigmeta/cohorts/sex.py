"""A sample's sex, as recorded and as inferred from expression."""

import numpy as np
import pandas as pd

from sigmeta.utils.text import normalise_field_name, normalise_value

_Y_GENES = ["RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "USP9Y", "UTY"]
_SEX_BY_SPELLING = {
    **dict.fromkeys(["f", "female", "woman", "women"], "female"),
    **dict.fromkeys(["m", "male", "man", "men"], "male"),
}
# Minimum separation of the sexes, in log2 units and in standard deviations.
_MIN_LOG2_SEPARATION, _MIN_SEPARATION_SD = 1.0, 4.0
_MIN_SAMPLE_COUNT = 6
# Y gene level, from 0 at the female median to 1 at the male median. Between these, sex is NaN.
_MAX_FEMALE_LEVEL, _MIN_MALE_LEVEL = 0.25, 0.6


def is_sex_field(name: str) -> bool:
    """Return whether the field `name` records sex."""
    return normalise_field_name(name).removesuffix("ch1").removeprefix("patient") in {
        "sex",
        "gender",
    }


def parse_recorded_sex(field: pd.Series) -> pd.Series:
    """Map each value of `field` to 'female', 'male' or NaN."""
    return field.map(normalise_value).map(_SEX_BY_SPELLING)


def infer_sex(expression: pd.DataFrame) -> pd.Series:
    """Infer 'female' or 'male' per sample; NaN unless the Y genes form two separate clusters."""
    sexes = pd.Series(np.nan, expression.index, object)
    genes = expression.loc[:, expression.columns.isin(_Y_GENES)].dropna(axis=1, how="all")
    if genes.empty or len(genes) < _MIN_SAMPLE_COUNT:
        return sexes
    # Unresponsive probes have low variance and therefore low weight.
    weight = genes.var() / (genes.var().sum() or 1)
    level = (genes - genes.mean()).fillna(0) @ weight.fillna(0)
    is_male = _find_upper_cluster(level)
    female_median, male_median = level[~is_male].median(), level[is_male].median()
    residual_sd = (level - np.where(is_male, male_median, female_median)).std()
    concordant_gene_count = (
        genes[is_male].mean() - genes[~is_male].mean() > _MIN_LOG2_SEPARATION / 2
    ).sum()
    xist = expression.get("XIST", 0 * level)
    is_xist_concordant = xist[~is_male].median() > xist[is_male].median() + _MIN_LOG2_SEPARATION
    if concordant_gene_count + is_xist_concordant < 2 or not male_median - female_median > max(
        _MIN_LOG2_SEPARATION, _MIN_SEPARATION_SD * residual_sd
    ):
        return sexes
    relative_level = (level - female_median) / (male_median - female_median)
    is_female = relative_level < _MAX_FEMALE_LEVEL
    if is_xist_concordant:
        # A man's tumour may have lost its Y, but has not gained XIST.
        is_female &= xist > (xist[~is_male].median() + xist[is_male].median()) / 2
    return sexes.mask(relative_level > _MIN_MALE_LEVEL, "male").mask(is_female, "female")


def _find_upper_cluster(level: pd.Series) -> pd.Series:
    """Return a mask of the values above the threshold that minimises within-cluster variance."""
    ordered, lower_counts = np.sort(level - level.mean()), np.arange(1, len(level))
    between_variance = ordered.cumsum()[:-1] ** 2 / (lower_counts * (len(level) - lower_counts))
    return level - level.mean() > ordered[between_variance.argmax()]
