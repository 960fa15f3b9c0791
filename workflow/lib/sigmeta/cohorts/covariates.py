"""Conversion of sample fields to numeric or categorical covariates, consistent across cohorts."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.labels import find_field
from sigmeta.cohorts.sex import parse_recorded_sex
from sigmeta.cohorts.study import Study
from sigmeta.config.cohort import CohortConfig
from sigmeta.formats.numbers import is_numeric, parse_numeric_field
from sigmeta.scoring.adjustment import CovariateEncoder
from sigmeta.utils.arrays import Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import (
    MISSING_VALUE_TOKENS,
    format_list,
    format_value_counts,
    normalise_field_name,
    normalise_value,
)

_UNKNOWN_VALUE_TOKENS = MISSING_VALUE_TOKENS | {
    "unknown",
    "unk",
    "not reported",
    "not available",
    "missing",
    "nd",
    "n.d.",
}
_BOOLEAN_BY_SPELLING = {
    "y": "yes",
    "yes": "yes",
    "true": "yes",
    "n": "no",
    "no": "no",
    "false": "no",
}
# With more distinct numbers than _MAX_GRADE_COUNT, text is a data entry error, not a level.
_MAX_LEVEL_COUNT, _MAX_GRADE_COUNT = 20, 5
_MIN_SHARED_LEVEL_FRACTION = 0.7  # of a cohort's values, spelled as in the other cohorts
_MAX_UNIT_RATIO = 8  # of two cohorts' medians and standard deviations; more suggests two units
_MAX_DEVIATION = 4  # in standard deviations, or in interquartile ranges for missing-value codes
_MISSING_VALUE_CODES = (-999, -99, -9, 999, 9999)
_NUMBER_AFFIX = re.compile(r"^[<>\u2264\u2265]=? ?|(?<=\d) ?(\+|y|yo|yrs?|years?( old)?)$")
_MIN_CANONICAL_FRACTION = 0.8  # of a field's values, for it to be read as sex or as yes/no
_MIN_UNIT_CHECK_COUNT = 5  # values, below which units are not compared


def normalise_covariate_values(field: pd.Series) -> pd.Series:
    """Return the normalised, non-missing values of `field`, with sex and yes/no standardised."""
    values = field.map(normalise_value)
    values = values[~values.isin(_UNKNOWN_VALUE_TOKENS)]
    for canonical_values in (parse_recorded_sex(values), values.map(_BOOLEAN_BY_SPELLING)):
        if canonical_values.notna().mean() > _MIN_CANONICAL_FRACTION:
            return canonical_values.fillna(values)
    return values


def parse_covariate_numbers(values: pd.Series, source: str) -> pd.Series:
    """Parse `values` as numbers, or NaN: '>89' is 89, and '45 years' is 45.

    `source` names the field in error messages.
    """
    stripped_values = values.str.replace(_NUMBER_AFFIX, "", regex=True)
    is_number = stripped_values.map(is_numeric).astype(bool)
    return parse_numeric_field(stripped_values[is_number], source).reindex(values.index)


def build_covariate_table(
    names: Sequence[str], cohorts: Sequence[Cohort], entries: Sequence[CohortConfig]
) -> pd.DataFrame:
    """Return the covariates `names` of all cohorts, of shape (n_samples, len(names)).

    Numeric covariates are floats, categorical ones are text, and missing values are NaN.
    """
    config_by_cohort = {name: entry for entry in entries for name in entry.cohort_names}
    training_names = [
        cohort.name for cohort in cohorts if config_by_cohort[cohort.name].role == "train"
    ]
    columns = {}
    for name in names:
        raw_values = {
            cohort.name: _get_covariate_values(cohort.fields, name, config_by_cohort[cohort.name])
            for cohort in cohorts
        }
        levels = _infer_levels(name, {cohort: raw_values[cohort] for cohort in training_names})
        values_by_cohort = {
            cohort.name: _convert_covariate(
                name, cohort.name, raw_values[cohort.name], levels
            ).reindex(cohort.fields.index)
            for cohort in cohorts
        }
        if not levels:
            _require_one_unit(name, values_by_cohort)
        columns[name] = pd.concat(values_by_cohort, ignore_index=True)
    return pd.DataFrame(columns)


def read_new_covariates(
    fields: pd.DataFrame, encoder: CovariateEncoder, cohort: CohortConfig
) -> pd.DataFrame:
    """Return a row of covariates per row of `fields`, with the levels and units of `encoder`."""
    columns = {}
    for name, levels in encoder.known_levels.items():
        find_field(fields, cohort.covariates.get(name, name), "covariates", cohort)
        columns[name] = _convert_covariate(
            name, cohort.name, _get_covariate_values(fields, name, cohort), levels
        )
        if not levels:
            [mean], [standard_deviation] = (
                statistic[encoder.fields == name] for statistic in (encoder.mean, encoder.scale)
            )
            if (
                abs(columns[name].median() - mean) > _MAX_DEVIATION * standard_deviation
                and len(columns[name]) >= _MIN_UNIT_CHECK_COUNT
            ):
                raise InputError(
                    f"The covariate '{name}' has a median of {columns[name].median():.3g}, but had "
                    f"a mean of {mean:.3g} in training. Convert it to the unit used in training."
                )
    return pd.DataFrame({name: column.reindex(fields.index) for name, column in columns.items()})


def find_missing_covariates(study: Study) -> dict[str, list[str]]:
    """Return the covariates that are missing in all samples of a cohort, for cohorts with any."""
    covariates = study.covariates.reindex(study.samples.index)
    counts = covariates.groupby(study.cohorts, sort=False).count()
    return {
        str(name): list(row.index[row == 0]) for name, row in counts.iterrows() if not row.all()
    }


def mask_adjustable_samples(study: Study) -> Mask:
    """Return a row mask of the cohorts that have every covariate; all False without covariates."""
    is_complete = ~np.isin(study.cohorts, [*find_missing_covariates(study)])
    return is_complete & bool(study.covariates.shape[1])


def _get_covariate_values(fields: pd.DataFrame, name: str, cohort: CohortConfig) -> pd.Series:
    field_name = cohort.covariates.get(name, name)
    if name not in cohort.covariates and normalise_field_name(name) not in map(
        normalise_field_name, fields.columns
    ):
        return pd.Series(dtype=str)
    field = find_field(fields, field_name, "covariates", cohort)
    if normalise_field_name(field_name) in map(
        normalise_field_name, cohort.outcome_fields or ["label"]
    ):
        raise InputError(
            f"Cohort '{cohort.name}': '{field_name}' is the outcome. It cannot be a covariate: "
            "remove it from `covariates`."
        )
    return normalise_covariate_values(field)


def _infer_levels(name: str, training: Mapping[str, pd.Series]) -> list[str]:
    """Return the levels of a categorical covariate, or [] if it is numeric in `training`."""
    nonempty_values = {
        cohort: cohort_values for cohort, cohort_values in training.items() if len(cohort_values)
    }
    if not nonempty_values:
        raise InputError(
            f"`covariates`: no training cohort has values in a field '{name}'. Check its spelling, "
            f"or name it on each cohort, as in `covariates: {{{name}: FIELD}}`."
        )
    numbers = {
        cohort: parse_covariate_numbers(cohort_values, f"Cohort '{cohort}': '{name}'")
        for cohort, cohort_values in nonempty_values.items()
    }
    values, is_number = pd.concat(nonempty_values), pd.concat(numbers).notna()
    if is_number.all() or (
        is_number.mean() > 0.5 and values[is_number].nunique() > _MAX_GRADE_COUNT
    ):
        return []
    if values.nunique() > _MAX_LEVEL_COUNT:
        raise InputError(
            f"`covariates`: '{name}' has {values.nunique()} different values, such as "
            f"{format_value_counts(values, 5)}. Give numbers, or up to {_MAX_LEVEL_COUNT} "
            "categories."
        )
    for cohort, cohort_values in nonempty_values.items():
        other_values = values.drop(cohort, level=0)
        if (
            cohort_values.nunique() > 1
            and other_values.nunique() > 1
            and max(
                cohort_values.isin(other_values).mean(), other_values.isin(cohort_values).mean()
            )
            < _MIN_SHARED_LEVEL_FRACTION
        ):
            raise _make_level_mismatch_error(
                name, cohort, cohort_values, other_values.unique().tolist()
            )
    return sorted(values.unique())


def _convert_covariate(name: str, cohort: str, values: pd.Series, levels: list[str]) -> pd.Series:
    """Convert one cohort's `values` to floats, or to `levels` with NaN for an unknown level."""
    if levels:
        if values.isin(levels).mean() < _MIN_SHARED_LEVEL_FRACTION:
            raise _make_level_mismatch_error(name, cohort, values, levels)
        return values.where(values.isin(levels)).astype(object)
    numbers = parse_covariate_numbers(values, f"Cohort '{cohort}': '{name}'")
    if numbers.isna().any():
        raise InputError(
            f"Cohort '{cohort}': the covariate '{name}' is a number, but has "
            f"{format_value_counts(values[numbers.isna()], 8)}. Correct those cells, or leave "
            f"them empty."
        )
    lower_quartile, upper_quartile = numbers.quantile([0.25, 0.75])
    is_outlier = (
        abs(numbers - numbers.median()) > _MAX_DEVIATION * (upper_quartile - lower_quartile)
        if upper_quartile > lower_quartile
        else False
    )
    if len(codes := values[numbers.isin(_MISSING_VALUE_CODES) & is_outlier]):
        raise InputError(
            f"Cohort '{cohort}': the covariate '{name}' has {format_value_counts(codes)}, which "
            "looks like a missing-value code. Leave those cells empty."
        )
    return numbers


def _make_level_mismatch_error(
    name: str, cohort: str, values: pd.Series, levels: list[str]
) -> InputError:
    return InputError(
        f"Cohort '{cohort}': the covariate '{name}' has {format_value_counts(values, 8)}, where "
        f"training has {format_list(levels)}. Use the same category names in every sample sheet."
    )


def _require_one_unit(name: str, numbers: Mapping[str, pd.Series]) -> None:
    table = pd.DataFrame(
        {
            cohort: (abs(values.median()), values.std())
            for cohort, values in numbers.items()
            if values.nunique() >= _MIN_UNIT_CHECK_COUNT
        }
    )
    for larger_cohort in table:
        for smaller_cohort in table.columns[
            (_MAX_UNIT_RATIO * table).lt(table[larger_cohort], axis=0).all()
        ]:
            raise InputError(
                f"The covariate '{name}' is near {table[smaller_cohort][0]:.3g} in cohort "
                f"'{smaller_cohort}' and {table[larger_cohort][0]:.3g} in '{larger_cohort}', so "
                "their units may differ. Use one unit."
            )
