"""No leakage: a clinical variable that is named like a gene does not become a feature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sigmeta import InputError, SignatureModel, evaluate_cohorts, read_expression
from sigmeta.formats.hgnc import find_approved_symbols, get_known_symbols
from tests.factories import OUTCOMES, get_study_classes, make_synthetic_study, write_cohorts
from tests.real_studies import load_study

CLINICAL_NAMES = ["RIN", "CRP", "AFP", "ALB"]
SYMBOLS = sorted(
    {s for s in find_approved_symbols(get_known_symbols()).values() if s.isalnum() and s.isupper()}
)
GENES = [s for s in SYMBOLS[::100] if s not in find_approved_symbols(CLINICAL_NAMES).values()]
OUTCOME_KEYS = {
    "survival": {"time_field": "time", "event_field": "event"},
    "continuous": {"value_field": "value"},
}


def make_inputs(outcome_name, seed, is_sorted=False):
    """Return a study of noise, its values by gene symbol, and a covariate of its outcome."""
    rng = np.random.default_rng(seed)
    study = make_synthetic_study((45, 45), len(GENES), 0, OUTCOMES[outcome_name], seed)
    X = pd.DataFrame(study.X, study.samples["sample"], GENES).round(3)
    residuals = study.outcome.compute_null_residuals(study.outcome.encode_response(study.samples))[
        0
    ]
    signal = residuals.reshape(len(X), -1)[:, -1]
    covariate = (7 + signal / signal.std() + rng.normal(0, 0.5, len(X))).round(2)
    return study, X if is_sorted else X[rng.permutation(GENES)], covariate


def load_tables(directory, outcome_name, study, X, genes_in_rows=False, **keys):
    entries = []
    for cohort_name, samples in study.samples.set_index("sample").groupby("cohort"):
        table = X.loc[samples.index]
        paths = {key: directory / f"{cohort_name}_{key}.csv" for key in ("expression", "samples")}
        (table.T if genes_in_rows else table).to_csv(paths["expression"])
        samples[study.outcome.truth_columns].to_csv(paths["samples"])
        entry = {"name": cohort_name, **{key: str(path) for key, path in paths.items()}}
        entries.append(entry | OUTCOME_KEYS.get(outcome_name, {}) | keys)
    return load_study(
        directory, {"name": "s", "classes": get_study_classes(study), "cohorts": entries}
    )


@pytest.mark.parametrize("outcome_name", OUTCOMES)
@settings(max_examples=3, phases=[Phase.generate])
@given(
    name=st.sampled_from(CLINICAL_NAMES),
    location=st.sampled_from(["first", "last", "beside", "between"]),
    genes_in_rows=st.booleans(),
    is_sorted=st.booleans(),
    seed=st.integers(0, 99),
)
def test_clinical_column_requires_ignore_or_keep(
    tmp_path_factory, outcome_name, name, location, genes_in_rows, is_sorted, seed
):
    study, X, covariate = make_inputs(outcome_name, seed, is_sorted)
    X.insert({"first": 0, "last": X.shape[1]}.get(location, 80), name, covariate)
    if location in ("beside", "between"):
        X.insert(81, "age", 40 + np.arange(len(X)) % 31)
    if location == "between":
        X.insert(80, "sex", np.resize(["F", "F", "M"], len(X)))
    arguments = tmp_path_factory.mktemp("tables"), outcome_name, study, X, genes_in_rows
    with pytest.raises(InputError, match=f"'{name}'.*`ignore`.*`keep`"):
        load_tables(*arguments)
    assert list(load_tables(*arguments, ignore=[name]).genes) == GENES
    assert len(load_tables(*arguments, keep=[name]).genes) == len(GENES) + 1


@pytest.mark.parametrize("outcome_name", OUTCOMES)
@pytest.mark.parametrize("name", ["PC1", "age", "CRP"])
def test_evaluate_cohorts_rejects_clinical_column(outcome_name, name):
    study, X, covariate = make_inputs(outcome_name, 0)
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(X.index)
    with pytest.raises(InputError, match=f"'{name}'.*`ignore`.*`keep`"):
        evaluate_cohorts(X.assign(**{name: covariate}), y, study.cohorts)


def test_last_column_that_sorts_last_is_tested():
    study, X, covariate = make_inputs("two classes", 0)
    X = X.set_axis(study.genes, axis=1).assign(RIN=covariate)
    with pytest.raises(InputError, match="'RIN'"):
        evaluate_cohorts(X, study.samples["label"].to_numpy(), study.cohorts)


def test_read_expression_passes_column_positions_to_evaluate_cohorts(tmp_path):
    study, X, covariate = make_inputs("two classes", 0)
    X.assign(RIN=covariate).to_csv(tmp_path / "x.csv")
    sorted_values, _ = read_expression(tmp_path / "x.csv")
    with pytest.raises(InputError, match="'RIN'"):
        evaluate_cohorts(sorted_values, study.samples["label"].to_numpy(), study.cohorts)


@pytest.mark.parametrize("file_count", [2, 6])
@pytest.mark.parametrize("join", ["inner", "outer"])
def test_column_positions_survive_concat(tmp_path, file_count, join):
    study, X, covariate = make_inputs("two classes", 0)
    frames, y = [], study.samples["label"].to_numpy()
    for index, rows in enumerate(np.array_split(np.arange(len(X)), file_count)):
        table = X.sample(frac=1, axis=1, random_state=index)
        # The first file has the column in its interior, so only later files' positions show it.
        table.insert(table.shape[1] if index else 80, "RIN", covariate)
        table.iloc[rows].to_csv(tmp_path / f"{index}.csv")
        frames.append(read_expression(tmp_path / f"{index}.csv")[0])
    merged = pd.concat(frames, join=join, ignore_index=True).dropna(axis=1)
    for train in (evaluate_cohorts, SignatureModel().fit):
        with pytest.raises(InputError, match=r"'RIN'.*'RIT2'"):
            train(merged, y, study.cohorts)


def test_signature_model_accepts_kept_and_removed_columns():
    study, X, covariate = make_inputs("two classes", 0)
    X, y = X.assign(RIN=covariate), study.samples["label"].to_numpy()
    model = SignatureModel("m_elastic_net", lambda1_count=5)
    assert "RIN" not in set(model.fit(X.drop(columns="RIN"), y).signature_["gene"])
    assert model.set_params(keep="RIN").fit(X, y).signature_["gene"].iloc[0] == "RIN"


@pytest.mark.parametrize("gene_count", [8, len(GENES)])
@pytest.mark.parametrize("fields_before", [["sex"], []])
def test_symbol_between_fields_is_rejected_without_labels(tmp_path, gene_count, fields_before):
    _, X, covariate = make_inputs("two classes", 0)
    clinical = pd.DataFrame({"sex": "F", "RIN": covariate, "age": 50}, X.index)
    clinical[[*fields_before, "RIN", "age"]].join(X.iloc[:, :gene_count]).to_csv(tmp_path / "x.csv")
    with pytest.raises(InputError, match=r"'RIN'.*`ignore`.*`keep`"):
        read_expression(tmp_path / "x.csv")
    assert "RIT2" not in read_expression(tmp_path / "x.csv", known_genes=X.columns)[0]
    with pytest.raises(InputError, match="'RIN'"):
        read_expression(tmp_path / "x.csv", known_genes=[*X.columns, "RIT2"])


@pytest.mark.parametrize("layout", ["alphabetical", "by effect", "panel", "validation"])
def test_informative_first_genes_are_accepted(tmp_path, layout):
    study, X, covariate = make_inputs("two classes", 0, is_sorted=layout == "alphabetical")
    X = X.iloc[:, :12].copy() if layout == "panel" else X
    is_informative = (study.cohorts == "C1") | (layout != "validation")
    X.iloc[:, : 25 if layout == "by effect" else 2] += (
        2 * (covariate - 7)[:, None] * is_informative[:, None]
    )
    if layout == "validation":
        entries = write_cohorts(replace(study, X=X.to_numpy(), genes=X.columns), tmp_path)
        entries[1]["role"] = "validation"
        loaded = load_study(tmp_path, {"name": "s", "classes": ["a", "b"], "cohorts": entries})
    else:
        loaded = load_tables(tmp_path, "two classes", study, X.assign(sex="F"))
    assert sorted(loaded.genes) == sorted(X)
