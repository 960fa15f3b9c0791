"""Inputs that parse as valid with a wrong meaning are refused, and similar valid ones load."""

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, read_expression
from sigmeta.formats.expression_table import read_expression_table
from sigmeta.utils.validation import align_argument_rows
from tests.factories import OUTCOMES
from tests.invariants.test_clinical_columns import GENES, load_tables, make_inputs

ANALYTES = ["CRP", "ALB", "AFP", "GPT", "TTR", "MB", "TG", "INS", "EPO", "REN", "PTH", "PRL"]


def make_table(first_id=101, sample_count=10, seed=0):
    values = np.random.default_rng(seed).normal(8, 1, (len(GENES), sample_count)).round(3)
    columns = range(first_id, first_id + sample_count)
    return pd.DataFrame(values, pd.Index(GENES, name="gene"), columns)


def write_tables(directory, first, second, heading):
    text = second.to_csv(index_label=heading, header=heading is not None)
    (path := directory / "x.csv").write_text(first.to_csv() + text)
    return path


@pytest.mark.parametrize("outcome_name", OUTCOMES)
@pytest.mark.parametrize(("count", "is_sorted_by_effect"), [(8, False), (12, False), (8, True)])
def test_block_of_analytes_is_refused(tmp_path, outcome_name, count, is_sorted_by_effect):
    study, X, covariate = make_inputs(outcome_name, 0)
    X, rng = X.drop(columns=ANALYTES, errors="ignore"), np.random.default_rng(1)
    if is_sorted_by_effect:
        X = X[X.corrwith(pd.Series(covariate, X.index)).abs().sort_values().index[::-1]]
    X = X.assign(**{name: covariate + rng.normal(0, 0.3, len(X)) for name in ANALYTES[:count]})
    with pytest.raises(InputError, match="clinical variables"):
        load_tables(tmp_path, outcome_name, study, X)


@pytest.mark.parametrize("gene_count", [44, len(GENES)])
@pytest.mark.parametrize("step", [1, -1])
def test_table_sorted_by_significance_loads(tmp_path, gene_count, step):
    study, X, covariate = make_inputs("two classes", 0)
    X = X.iloc[:, :gene_count].copy()
    X.iloc[:, :8] += 2 * (covariate - 7)[:, None]
    labels = pd.Series(pd.factorize(study.samples["label"])[0], X.index)
    X = X[X.corrwith(labels).abs().sort_values().index[::step]]
    assert len(load_tables(tmp_path, "two classes", study, X).genes) == gene_count


@pytest.mark.parametrize("heading", ["Panel B", "Run2", "Batch"])
@pytest.mark.parametrize("first_id", [1, 101])
@pytest.mark.parametrize("layout", ["reversed", "other samples", "other samples and genes"])
def test_second_numeric_header_is_refused(tmp_path, heading, first_id, layout):
    table, other = make_table(first_id), make_table(first_id + 10, seed=1)
    first, second = {
        "reversed": (table[:90], table.iloc[90:, ::-1]),
        "other samples": (table, other.set_axis(other.columns * 7, axis=1)[::-1]),
        "other samples and genes": (table[:90], other[90:]),
    }[layout]
    with pytest.raises(InputError, match=r"second header|two tables"):
        read_expression(write_tables(tmp_path, first, second, heading))


def test_identical_numeric_header_is_skipped(tmp_path):
    table = make_table()
    dataset = read_expression_table(write_tables(tmp_path, table[:90], table[90:], "Run2"))
    assert list(dataset.values) == GENES


def test_repeated_block_without_header_loads_only_as_replicates(tmp_path):
    table, other = make_table(), make_table(seed=1)
    with pytest.raises(InputError, match="two tables"):
        read_expression(write_tables(tmp_path, table, other, None))
    path = write_tables(tmp_path, table, table + (other - 8) / 3, None)
    assert read_expression(path)[0].shape == table.T.shape


@pytest.mark.parametrize("probe_count", [2, 3, 11])
def test_repeated_symbols_load(tmp_path, probe_count):
    table = pd.concat([make_table(seed=seed) for seed in range(probe_count)])
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "x.csv")
    assert read_expression(tmp_path / "x.csv")[0].shape == (10, len(GENES))


@pytest.mark.parametrize("sample_count", [2, 3, 6, 8])
def test_counts_that_equal_sample_numbers_load(tmp_path, sample_count):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(2, 2, (20_000, 1)), (20_000, sample_count))
    counts[50] = np.arange(sample_count, 0, -1)
    genes = pd.Index([f"G{index}" for index in range(len(counts))], name="gene")
    pd.DataFrame(counts, genes, range(1, sample_count + 1)).to_csv(tmp_path / "x.csv")
    assert read_expression_table(tmp_path / "x.csv").values.shape == counts.T.shape


@pytest.mark.parametrize("first_id", [0, 1, 100])
def test_unmatched_sample_numbers_are_not_paired_by_position(first_id):
    X = pd.DataFrame({"A": 1.0}, range(first_id, first_id + 60))
    y = pd.Series(range(60), [f"{number:04d}" for number in X.index]).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="pass an array"):
        align_argument_rows("y", y, X)


def test_default_index_is_paired_by_position():
    named, numbered = pd.Series([1, 2, 3], list("cab")), pd.Series([4, 5, 6])
    assert align_argument_rows("y", named, numbered.to_frame()).tolist() == [1, 2, 3]
    assert align_argument_rows("y", numbered, named.to_frame()).tolist() == [4, 5, 6]
