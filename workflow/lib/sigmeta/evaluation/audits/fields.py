"""Audits of the sample sheet's fields other than the outcome: sex and confounders."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from sigmeta.cohorts.covariates import normalise_covariate_values, parse_covariate_numbers
from sigmeta.cohorts.sex import is_sex_field, parse_recorded_sex
from sigmeta.cohorts.study import Study
from sigmeta.evaluation.findings import Finding
from sigmeta.outcomes import Outcome, get_sample_strata
from sigmeta.utils.arrays import Array
from sigmeta.utils.display_labels import format_conjunction
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list, normalise_field_name

_INFERRED_SEX_FIELD = "sex inferred from expression"
# The limits of a reported association: absolute correlation, levels of a category, and patients.
_MIN_CORRELATION, _MAX_LEVEL_COUNT, _MIN_PATIENT_COUNT = 0.4, 8, 10
_MAX_LISTED_COUNT = 30  # samples that a finding names
_FAMILYWISE_ALPHA, _SEX_ALPHA = 0.05, 0.02  # over all of a study's other fields, and in each cohort
# Names of fields that identify a sample, encode its outcome, or are a consequence of the outcome.
_NON_CONFOUNDER_PATTERN = re.compile(
    r"^(label|class|group|value|sample.*|patient(id)?|title|description|sourcename.*|role|split"
    r"|characteristics.*|geoaccession|os|dss|[dpr]fs|dmfs)$|surviv|status|state|event|death|dead|vital"
    r"|time(?!of)|follow|recur|relaps|metasta|progress|respon|recist|outcome|diagnos|disease"
    r"|condition|phenotype|histolog|tissue"
)
# Names of fields that count as the outcome if their absolute correlation with it exceeds the limit.
_OUTCOME_PROXY_PATTERN = re.compile(
    r"grade|stage|type|location|side|tumou?r|^([tnm]|er|pr|her2|msi)$"
)
_OUTCOME_PROXY_CORRELATION = 0.7


def audit_recorded_sex(study: Study) -> Finding:
    """Report samples whose recorded sex differs from the sex inferred from expression."""
    audit, recorded = "Sex", _collect_recorded_sex(study)
    inferred = study.sex.reindex(recorded.index)
    if not (is_comparable := recorded.notna() & inferred.notna()).any():
        reason = (
            "No cohort that records sex has Y genes that fall into two clear groups."
            if recorded.notna().any()
            else "No cohort records sex."
        )
        return Finding.report_not_applied(audit, reason)
    match_count = (recorded == inferred).sum()
    text = (
        f"Expression agrees with the recorded sex in {match_count} of "
        f"{format_count(is_comparable.sum(), 'sample')}."
    )
    if unchecked_cohorts := [
        name
        for name, cohort_mask in is_comparable.groupby(study.cohorts, sort=False)
        if not cohort_mask.any()
    ]:
        text += f" It could not be checked in {format_conjunction(unchecked_cohorts)}."
    if (is_mismatch := is_comparable & (recorded != inferred)).any():
        names = (study.samples["sample"] + " (" + study.samples["cohort"] + ")")[is_mismatch]
        text = (
            f"In {format_count(is_mismatch.sum(), 'sample')}, the sex inferred from expression "
            "differs from the recorded sex: "
            f"{format_list(names, _MAX_LISTED_COUNT)}. No sample was excluded. {text}"
        )
        advice = "Check each named sample's identity, and correct its record or exclude it."
        return Finding(audit, True, text, advice=advice)
    return Finding(audit, False, text)


def _collect_recorded_sex(study: Study) -> pd.Series:
    sexes = pd.Series(np.nan, study.samples.index, object)
    for name, field in study.fields.items():
        if is_sex_field(str(name)):
            sexes = sexes.where(sexes.notna(), parse_recorded_sex(field))
    return sexes


@dataclass(frozen=True)
class _Association:
    """The test of one encoded field against one contrast of the outcome, in one cohort."""

    field: str
    correlation: float
    p: float
    min_p: float  # under the most extreme assignment of the field's values to the patients
    text: str

    @property
    def is_sex(self) -> bool:
        return self.field == _INFERRED_SEX_FIELD or is_sex_field(self.field)

    def get_significance_level(self, test_count: int) -> float:
        """Return the p-value threshold, with a Bonferroni correction unless the field is sex."""
        return _SEX_ALPHA if self.is_sex else _FAMILYWISE_ALPHA / test_count


def audit_confounded_fields(study: Study) -> Finding:
    """Report fields associated with the outcome in a cohort, which genes may predict instead."""
    audit = "Outcome and other fields"
    samples = study.samples.assign(stratum=get_sample_strata(study.outcome, study.samples))
    patients = samples.drop_duplicates(["cohort", "patient", "stratum"])
    associations_by_cohort = {
        name: _find_cohort_associations(study, group)
        for name, group in patients.groupby("cohort", sort=False)
    }
    if not (test_count := sum(map(len, associations_by_cohort.values()))):
        reason = f"No other field varies in a cohort of {_MIN_PATIENT_COUNT} or more patients."
        return Finding.report_not_applied(audit, reason)
    sentences, confounded_fields = [], set()
    for cohort, associations in associations_by_cohort.items():
        descriptions = {
            association.field: f"{association.field} ({association.text})"
            for association in sorted(associations, key=lambda association: -association.p)
            if abs(association.correlation) >= _MIN_CORRELATION
            and association.p < association.get_significance_level(test_count)
        }
        confounded_fields |= set(map(normalise_field_name, descriptions))
        sentences += [
            f"In {cohort} the outcome is associated with "
            f"{format_conjunction([*descriptions.values()])}."
        ] * bool(descriptions)
    if confounded_fields - set(map(normalise_field_name, study.covariates.columns)):
        advice = "List possible confounders in `covariates` to measure what the genes add."
        return Finding(audit, True, " ".join(sentences), advice=advice)
    if sentences:
        return Finding(audit, False, " ".join(sentences))
    return Finding.report_no_detection(
        audit,
        "Neither sex nor any recorded field is associated with the outcome.",
        {
            str(cohort): any(
                association.min_p < association.get_significance_level(test_count)
                for association in associations
            )
            for cohort, associations in associations_by_cohort.items()
        },
        "no other field varies among enough patients",
    )


def _find_cohort_associations(study: Study, samples: pd.DataFrame) -> list[_Association]:
    outcome_fields = set(
        map(normalise_field_name, study.outcome_fields.get(samples["cohort"].iloc[0], []))
    )
    fields = {
        str(name): normalise_covariate_values(field)
        for name, field in study.fields.loc[samples.index].items()
        if not _NON_CONFOUNDER_PATTERN.search(key := normalise_field_name(str(name)))
        and key not in outcome_fields
    }
    if not any(is_sex_field(name) and len(values) for name, values in fields.items()):
        fields[_INFERRED_SEX_FIELD] = study.sex.reindex(samples.index).dropna()
    associations = []
    for name, values in fields.items():
        field_associations = list(_iter_field_associations(name, values, samples, study.outcome))
        matches_outcome = any(
            abs(association.correlation) > _OUTCOME_PROXY_CORRELATION
            for association in field_associations
        )
        associations += (
            []
            if matches_outcome and _OUTCOME_PROXY_PATTERN.search(normalise_field_name(name))
            else field_associations
        )
    return associations


def _iter_field_associations(
    name: str, values: pd.Series, samples: pd.DataFrame, outcome: Outcome
) -> Iterator[_Association]:
    """Yield score tests against the outcome, of a numeric field's ranks or of each level."""
    samples = samples.loc[values.index]
    if len(values) < _MIN_PATIENT_COUNT or values.nunique() < 2:
        return
    strata = samples["stratum"]
    for column, description in _encode_field(name, values, strata):
        for rows, y in outcome.list_contrasts(outcome.encode_response(samples)).values():
            if (
                rows.sum() >= _MIN_PATIENT_COUNT
                and not outcome.find_missing_strata(y)
                and np.ptp(column[rows])
            ):
                residuals = outcome.compute_null_residuals(y)[0].reshape(len(y), -1)[:, -1]
                ordered = np.sort(column[rows]), np.sort(residuals)
                pairings = [(column[rows], residuals), ordered, (ordered[0][::-1], ordered[1])]
                r = np.array(
                    [np.corrcoef(*xy)[0, 1] if np.ptp(residuals) else 0 for xy in pairings]
                )
                p_values = 2 * ndtr(-abs(r) * np.sqrt(rows.sum() - 1))
                yield _Association(
                    name,
                    r[0],
                    p_values[0],
                    p_values[abs(r) >= _MIN_CORRELATION].min(initial=1),
                    description,
                )


def _encode_field(name: str, values: pd.Series, strata: pd.Series) -> Iterator[tuple[Array, str]]:
    """Yield a field's ranks or level indicators, each with a summary by stratum."""
    try:
        numbers = parse_covariate_numbers(values, name)
    except InputError:
        return
    if values.nunique() > 2 and numbers.notna().all():
        medians = numbers.groupby(strata).median()
        yield (
            numbers.rank().to_numpy(),
            "median "
            + ", ".join(f"{median:.3g} in {stratum}" for stratum, median in medians.items()),
        )
    elif values.nunique() <= _MAX_LEVEL_COUNT:
        for level in sorted(values.unique())[values.nunique() == 2 :]:
            counts = (values == level).groupby(strata).agg(["sum", "size"])
            description = ", ".join(
                f"{level_count} of {size} {stratum}"
                for stratum, level_count, size in counts.itertuples()
            )
            yield (values == level).to_numpy(float), f"'{level}' in {description}"
