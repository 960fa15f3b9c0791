"""The meta-analysis of repeated visits, partly paired cohorts and disjoint panels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose
from scipy import stats

from sigmeta import InputError, run_meta_analysis
from sigmeta.evaluation.meta_analysis.analysis import analyse_cohorts
from sigmeta.evaluation.meta_analysis.design import Observations
from sigmeta.evaluation.meta_analysis.effects import estimate_correlations
from sigmeta.outcomes import Continuous, make_class_outcome


def make_visits(patient_count, visit_count, gene_count=1000):
    """Return null genes whose slopes differ between patients, and those patients' visits."""
    rng, patients = np.random.default_rng(0), np.arange(patient_count).repeat(visit_count)
    visits = np.tile(np.arange(visit_count, dtype=float), patient_count)[:, None]
    values = rng.normal(size=(patient_count, gene_count))[patients] * (visits - visits.mean())
    values += rng.normal(size=values.shape)
    return Observations(values, visits, np.empty((len(visits), 0)), patients)


def analyse_visits(visits):
    samples = pd.DataFrame({"patient": visits.patients, "value": visits.response[:, 0]})
    X = pd.DataFrame(visits.values).add_prefix("G")
    return analyse_cohorts({"C": X}, samples.assign(cohort="C"), Continuous())


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_patient_specific_slopes_are_not_called(missing_fraction):
    visits = make_visits(12, 6)
    visits.values[np.random.default_rng(1).random((72, 1000)) < missing_fraction] = np.nan
    genes = analyse_visits(visits).genes
    assert len(genes) == 1000 and (genes["p"] < 0.05).mean() < 0.08


def test_balanced_visits_equal_the_t_test_of_the_patients_slopes():
    visits = make_visits(8, 5, 20)
    slopes = [np.polyfit(np.arange(5), values, 1)[0] for values in np.split(visits.values, 8)]
    effect, variance, _ = estimate_correlations(visits, is_moderated=False)
    assert_allclose(2 * stats.norm.sf(abs(effect) / variance**0.5), stats.ttest_1samp(slopes, 0)[1])


@pytest.mark.parametrize("patient_count", [1, 3])
def test_visits_of_under_four_patients_give_no_effects(patient_count):
    result = analyse_visits(make_visits(patient_count, 12, 50))
    assert result.genes.empty and "too few patients" in result.notes[0]


def analyse_partial_pairs(control_count, case_count, pair_count):
    y = np.repeat([0, 1], [control_count, case_count])
    patients = np.arange(len(y))
    patients[control_count : control_count + pair_count] = np.arange(pair_count)
    values = np.random.default_rng(0).normal(size=(len(y), 100))
    X = pd.DataFrame(values).add_prefix("G").add_prefix("s", axis=0)
    samples = pd.DataFrame({"cohort": "C", "patient": patients, "label": np.array([*"ab"])[y]})
    return X, samples, analyse_cohorts({"C": X}, samples, make_class_outcome("ab"))


@pytest.mark.parametrize(
    ("sizes", "omitted_rows"), [((3, 100, 2), [3, 4]), ((2, 40, 2), [2, 3]), ((6, 8, 6), [12, 13])]
)
def test_partly_paired_cohort_uses_the_more_informative_design(sizes, omitted_rows):
    X, samples, result = analyse_partial_pairs(*sizes)
    names = X.index[omitted_rows]
    expected = analyse_cohorts(
        {"C": X.drop(names)}, samples.drop(omitted_rows), make_class_outcome("ab")
    )
    assert_allclose(result.genes["p"], expected.genes["p"])
    assert len(result.notes) == 1 and all(f"'{name}'" in result.notes[0] for name in names)


def test_omitted_cohort_that_shares_a_patient_is_reported():
    X, samples, _ = analyse_partial_pairs(10, 10, 0)
    small = samples[:3].assign(cohort="D", patient=[0, 100, 101])
    all_samples = pd.concat([samples, small], ignore_index=True)
    notes = analyse_cohorts({"C": X, "D": X[:3]}, all_samples, make_class_outcome("ab")).notes
    assert len(notes) == 2 and notes[1].startswith("Cohort 'D' gives no effects")


@pytest.mark.parametrize("panel_size", [40, 300])
def test_disjoint_panels_are_pooled_with_a_genome_wide_cohort(panel_size):
    rng, y, cohorts = np.random.default_rng(0), np.arange(60) % 2, np.repeat([*"ABC"], 20)
    X = pd.DataFrame(rng.normal(8, 2, 600) + rng.normal(size=(60, 600))).add_prefix("G")
    X.iloc[20:40, panel_size:] = X.iloc[40:, :-panel_size] = np.nan
    counts = run_meta_analysis(X, y, cohorts)["cohort_count"]
    assert len(counts) == 600 and (counts == 2).sum() == 2 * panel_size
    with pytest.raises(InputError, match="no genes in common"):
        run_meta_analysis(X[20:], y[20:], cohorts[20:])


@pytest.mark.parametrize("profile", ["slurm", "generic"])
def test_splits_do_not_wait_for_the_meta_analysis_on_a_cluster(profile):
    path = Path(__file__).parents[2] / "workflow/profiles" / profile / "config.yaml"
    groups = dict(entry.split("=") for entry in yaml.safe_load(path.read_text())["groups"])
    assert groups.get("run_meta_analysis") != groups["make_splits"]
