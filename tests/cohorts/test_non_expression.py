"""Detection of numeric rows and columns that are neither genes nor samples."""

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, read_expression
from sigmeta.formats.hgnc import find_approved_symbols, get_known_symbols
from tests.geo_files import format_sample_sheet, load_cohort_entry, save_file

RNG = np.random.default_rng(0)
SYMBOLS = RNG.choice(
    [
        s
        for s, approved_symbol in sorted(find_approved_symbols(get_known_symbols()).items())
        if s.isalnum() and s == approved_symbol
    ],
    400,
    False,
)
LOGS = pd.DataFrame(
    RNG.normal(8, 2, (400, 1)) + RNG.normal(0, 0.7, (400, 16)),
    pd.Index(SYMBOLS, name="gene"),
    [f"S{number}" for number in range(16)],
).round(3)
COUNTS = (2**LOGS * RNG.uniform(0.3, 3, 16)).astype(int)
MONTHS, FLAG = RNG.exponential(30, 16).round(1), np.arange(16) % 2


def load_table(tmp_path, table, **options):
    return read_expression(save_file(tmp_path / "x.csv", table.to_csv()), **options)


@pytest.mark.parametrize("in_rows", [True, False])
@pytest.mark.parametrize("names", ["symbols", "numbered", "mouse"])
@pytest.mark.parametrize(
    ("values", "clinical"),
    [
        (LOGS, {"pfs_months": MONTHS}),
        (LOGS, {"PFS": MONTHS, "RELAPSED": FLAG}),
        (LOGS, {"risk score": LOGS.iloc[0].to_numpy()}),
        (COUNTS, {"days to relapse": (30 * MONTHS).round(), "BMX2": MONTHS + 0.05}),
        (2**LOGS, {"pfs_months": MONTHS, "RELAPSED": FLAG}),
    ],
    ids=["worded", "by values alone", "by name alone", "counts", "linear"],
)
def test_clinical_variables_are_excluded_from_genes(tmp_path, values, clinical, names, in_rows):
    index = {"numbered": [f"GENE{n}" for n in range(400)], "mouse": values.index.str.title()}
    values = values.set_axis(index.get(names, values.index))
    table = values.T.assign(**clinical)
    expression, notes = load_table(tmp_path, table if in_rows else table.T)
    pd.testing.assert_frame_equal(expression, load_table(tmp_path, values)[0])
    assert all(name in notes["source"] for name in clinical)


def test_excluded_column_can_be_outcome(tmp_path):
    table = LOGS.T.assign(os_months=MONTHS, died=FLAG, pfs_months=MONTHS / 2)
    save_file(tmp_path / "x.csv", table.to_csv(index_label="sample"))
    keys = {"time_field": "os_months", "event_field": "died", "classes": []}
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", **keys)
    assert sorted(cohort.expression) == sorted(SYMBOLS) and "pfs_months" in cohort.fields
    np.testing.assert_allclose(cohort.samples["time"], MONTHS)


@pytest.mark.parametrize(
    ("values", "name", "column"), [(COUNTS, "PFS6", MONTHS.round()), (LOGS, "KRAS", FLAG)]
)
def test_ambiguous_column_is_rejected_until_configured(tmp_path, values, name, column):
    table = values.T.assign(**{name: column})
    with pytest.raises(InputError, match=f"'{name}'.*`ignore`.*`keep`"):
        load_table(tmp_path, table)
    assert name not in load_table(tmp_path, table, ignore=[name])[0]
    assert name in load_table(tmp_path, table, keep=[name])[0]


def test_atypical_genes_are_kept(tmp_path):
    table = LOGS.rename(index={SYMBOLS[9]: "OSTalpha", SYMBOLS[20]: "RP11-34P13.7"})
    table.loc["XIST"] = 2.1 + 9.3 * FLAG
    assert load_table(tmp_path, table.T)[0].shape == (16, 401)


def add_column_groups(values, **columns_by_suffix):
    parts = [columns.add_suffix(suffix) for suffix, columns in columns_by_suffix.items()]
    return pd.concat([values, *parts], axis=1)


def sample_uniform(low, high):
    return RNG.uniform(low, high, 400)


LENGTHS = RNG.lognormal(7.7, 0.7, 400).round()
BEADS = pd.DataFrame(RNG.integers(12, 45, LOGS.shape), *LOGS.axes)


@pytest.mark.parametrize("sample_count", [2, 16])
@pytest.mark.parametrize(
    ("values", "add_statistics"),
    [
        (
            COUNTS,
            lambda x: x.assign(log2FoldChange=sample_uniform(-2, 2), FDR=sample_uniform(0, 1)),
        ),
        (COUNTS, lambda x: x.assign(baseMean=x.mean(axis=1) + 0.123, lfcSE=sample_uniform(0.1, 2))),
        (COUNTS, lambda x: x.assign(txStart=sample_uniform(1e6, 2e8).round(), tx_len=LENGTHS)),
        (COUNTS, lambda x: add_column_groups(x, _FPKM=x.div(LENGTHS, axis=0) * 1234.567)),
        (
            LOGS,
            lambda x: x.assign(NCBI=sample_uniform(1, 1e5).round(), logFC=sample_uniform(-2, 2)),
        ),
        (LOGS, lambda x: x.assign(AveExpr=x.mean(axis=1))),
        (2**LOGS, lambda x: add_column_groups(x, **{".SE": x / 20.1, ".beads": BEADS[x.columns]})),
        (LOGS, lambda x: add_column_groups(x, **{" beads": BEADS[x.columns]})),
    ],
    ids=["tests", "DESeq2", "coordinates", "FPKM", "IDs", "mean", "beads", "beads and logs"],
)
def test_statistic_columns_are_excluded_from_samples(
    tmp_path, values, add_statistics, sample_count
):
    values = values.iloc[:, :sample_count]
    pd.testing.assert_frame_equal(
        load_table(tmp_path, add_statistics(values))[0], load_table(tmp_path, values)[0]
    )


@pytest.mark.parametrize(
    "names",
    [
        [f"P{n // 2}_{'TN'[n % 2]}" for n in range(16)],
        [f"{['ctrl', 'treated'][n % 2]}-{n // 2}" for n in range(16)],
        list("abcdefghijklmnop"),
    ],
)
@pytest.mark.parametrize("values", [LOGS, COUNTS, LOGS.sub(LOGS.mean(axis=1), axis=0)])
def test_samples_are_kept_regardless_of_name(tmp_path, names, values):
    assert list(load_table(tmp_path, values.set_axis(names, axis=1))[0].index) == names


def test_sample_with_outlying_scale_and_name_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"'HeLa'.*--ignore"):
        load_table(tmp_path, LOGS.assign(HeLa=2 ** LOGS["S1"] + 0.001))


def test_scale_is_detected_from_sheet_samples_only(tmp_path):
    save_file(tmp_path / "x.csv", COUNTS.assign(S99=sample_uniform(-2, 2)).to_csv())
    save_file(tmp_path / "s.csv", format_sample_sheet(COUNTS))
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", samples="s.csv")
    assert "counts per million" in cohort.notes["scale"]


def test_gct_metadata_is_read_as_fields(tmp_path):
    table = LOGS.assign(weight=7.5).iloc[:, [16, *range(16)]]
    header, *rows = table.to_csv(sep="\t", index_label="id").splitlines()
    fields = [["dose", "na", *["8.1"] * 16], ["label", "na", *["normal", "tumour"] * 8]]
    lines = ["#1.3", "400\t16\t1\t2", header, *map("\t".join, fields), *rows]
    save_file(tmp_path / "x.gct", "\n".join(lines))
    [cohort] = load_cohort_entry(tmp_path, expression="x.gct")
    assert cohort.expression.shape == (16, 400) and set(cohort.fields["dose"]) == {"8.1"}
    assert list(cohort.samples["label"]) == fields[1][2:]


@pytest.mark.parametrize("name", ["pfs_months_2021", "PFS", "RiskScore"])
@pytest.mark.parametrize("position", [0, 200, 400])
def test_gene_like_clinical_row_is_excluded_at_any_position(tmp_path, name, position):
    table = (2**LOGS).T
    table.insert(position, name, MONTHS)
    assert sorted(load_table(tmp_path, table.T)[0]) == sorted(SYMBOLS)


def test_group_means_and_median_are_not_samples(tmp_path):
    first, second = LOGS.iloc[:, :8].mean(axis=1), LOGS.iloc[:, 8:].mean(axis=1)
    table = LOGS.assign(value_1=first, value_2=second, Median=LOGS.median(axis=1))
    assert list(load_table(tmp_path, table)[0].index) == list(LOGS)
