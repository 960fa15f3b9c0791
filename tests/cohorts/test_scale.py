import numpy as np
import pandas as pd
import pytest

from sigmeta.cohorts.load import read_expression
from sigmeta.formats.two_channel import CHANNEL_LINES
from sigmeta.utils.errors import InputError
from tests.geo_files import (
    assert_transposed_close,
    format_sample_sheet,
    format_series_matrix,
    load_cohort_entry,
    make_log_values,
    make_probe_values,
    save_file,
)

LOGS = make_log_values(rows=80)
COUNTS = (2 ** (1.6 * LOGS - 6)).astype(int)
CENTRED = pd.DataFrame(np.random.default_rng(0).normal(0, 1.5, LOGS.shape), *LOGS.axes)


def load_expression(tmp_path, values, **options):
    return read_expression(save_file(tmp_path / "x.csv", values.to_csv()), **options)


@pytest.mark.parametrize(
    ("values", "expected", "expected_text"),
    [
        (LOGS, LOGS, "are log,"),
        (CENTRED, CENTRED, "are log,"),
        (LOGS / 7, LOGS / 7, "are log,"),
        (2**LOGS, LOGS, "are linear,"),
        (2**LOGS - 50, np.log2((2**LOGS - 50).clip(lower=1)), "are linear,"),
        (2**CENTRED, CENTRED, "linear ratios"),
        (COUNTS, np.log2(1e6 * COUNTS / COUNTS.sum() + 1), "counts per million"),
    ],
    ids=["log", "log ratios", "small logs", "linear", "linear with negatives", "ratios", "counts"],
)
def test_log_transform_is_applied_once(tmp_path, values, expected, expected_text):
    expression, notes = load_expression(tmp_path, values)
    assert_transposed_close(expression, expected)
    assert expected_text in notes["scale"]
    assert_transposed_close(load_expression(tmp_path, expression.T)[0], expected)


def test_integer_array_values_are_not_counts(tmp_path):
    values = (2 ** make_probe_values()).round()
    assert_transposed_close(load_expression(tmp_path, values)[0], np.log2(values))


def test_floor_is_reported_with_its_fraction(tmp_path):
    values = 2**LOGS
    values.iloc[:8] = 0
    expression, notes = load_expression(tmp_path, values, floor=4)
    assert (expression.iloc[:, :8] == 2).all(axis=None)
    assert "under 4 (10.00%)" in notes["scale"]


@pytest.mark.parametrize(("scale", "factor"), [("log10", np.log10(2)), ("ln", np.log(2))])
def test_explicit_scale_overrides_detection(tmp_path, scale, factor):
    expression, notes = load_expression(tmp_path, LOGS * factor, scale=scale)
    assert_transposed_close(expression, LOGS)
    assert f"`scale: {scale}` is set" in notes["scale"]


@pytest.mark.parametrize(
    "values", [LOGS.assign(GSM2=2**LOGS.GSM2), (2**LOGS).assign(GSM2=LOGS.GSM2)]
)
def test_samples_on_two_scales_are_rejected(tmp_path, values):
    with pytest.raises(InputError, match=r"mixes scales.*'GSM2'"):
        load_expression(tmp_path, values)


def test_negative_counts_are_rejected(tmp_path):
    with pytest.raises(InputError, match="not counts"):
        load_expression(tmp_path, CENTRED, scale="counts")


def test_low_counts_are_flagged_and_summary_rows_are_excluded(tmp_path):
    counts = COUNTS * 100 + 1
    save_file(tmp_path / "x.csv", counts.to_csv() + "__no_feature" + ",90000000" * 6)
    save_file(tmp_path / "s.csv", format_sample_sheet(counts))
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", samples="s.csv")
    per_million = 1e6 * counts / counts.sum()
    assert_transposed_close(cohort.expression, np.log2(per_million + 1))
    assert (cohort.expressed == (per_million >= 1).T).all(axis=None)
    assert not cohort.expressed.all(axis=None)


@pytest.mark.parametrize("values", [LOGS, 2**LOGS, COUNTS], ids=["log", "linear", "counts"])
def test_sample_values_are_independent_of_cohort_and_labels(tmp_path, values):
    values = values.rename(index=lambda gene: gene[:-1])
    full_cohort_result = load_expression(tmp_path, values)[0]
    save_file(tmp_path / "s.csv", format_sample_sheet(values.iloc[:, 2:]))
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", samples="s.csv")
    pd.testing.assert_frame_equal(full_cohort_result.iloc[2:], cohort.expression, check_exact=True)
    single_sample_result = load_expression(tmp_path, values[["GSM3"]])[0]
    pd.testing.assert_frame_equal(
        single_sample_result, full_cohort_result.loc[["GSM3"]], check_exact=True
    )


def test_ct_values_require_explicit_scale_and_are_negated(tmp_path):
    with pytest.raises(InputError, match="`scale: ct`"):
        load_expression(tmp_path, 41 - LOGS)
    assert_transposed_close(load_expression(tmp_path, 41 - LOGS, scale="ct")[0], LOGS - 41)


@pytest.mark.parametrize(
    "transform",
    [
        lambda reads: reads,
        lambda reads: reads * 0.37,
        lambda reads: np.log2(reads + 1),
        lambda reads: np.log2(reads + 0.001),
    ],
    ids=["counts", "TPM", "log(x + 1)", "log(x + 0.001)"],
)
def test_counts_are_summed_across_rows_of_gene(tmp_path, transform):
    reads = COUNTS.copy()
    reads.iloc[40:50] = 0
    first_row_reads = (reads * np.random.default_rng(0).choice([0, 0.3, 1], reads.shape)).astype(
        int
    )
    expression = load_expression(
        tmp_path, transform(pd.concat([first_row_reads, reads - first_row_reads]).sort_index())
    )[0]
    pd.testing.assert_frame_equal(
        expression, load_expression(tmp_path, transform(reads))[0], atol=1e-9
    )


def test_probes_are_averaged_after_log_transform(tmp_path):
    assert_transposed_close(
        load_expression(tmp_path, 2 ** pd.concat([LOGS - 1, LOGS + 1]))[0], LOGS
    )


def save_two_channel_series(tmp_path, values, processing, swap="source"):
    """Write a series matrix whose last two arrays are dye swaps, and return its path."""
    first, second = ["tissue"] * 4 + ["pool"] * 2, ["pool"] * 4 + ["tissue"] * 2
    dyes = ["Cy5"] * 6, ["Cy3"] * 6
    if swap == "label":
        (first, second), dyes = (
            (["tissue"] * 6, ["pool"] * 6),
            (["Cy5"] * 4 + ["Cy3"] * 2, ["Cy3"] * 4 + ["Cy5"] * 2),
        )
    lines = dict(zip(CHANNEL_LINES, [first, second, *dyes, [processing] * 6], strict=True))
    return save_file(tmp_path / "x.txt", format_series_matrix(values, lines.items()))


RATIOS = CENTRED.add(LOGS["GSM1"] - 8.5, axis=0).round(3)
SWAPPED_RATIOS = RATIOS * [1, 1, 1, 1, -1, -1]


@pytest.mark.parametrize("swap", ["source", "label"])
@pytest.mark.parametrize(
    ("values", "processing"),
    [
        (SWAPPED_RATIOS, "log2(Cy5/Cy3)"),
        (-SWAPPED_RATIOS, "log2 Cy3 / Cy5"),
        (RATIOS, "log2(Cy5/Cy3)"),
    ],
    ids=["as stated", "the other way up", "turned already"],
)
def test_dye_swaps_are_corrected_once(tmp_path, values, processing, swap):
    assert_transposed_close(
        read_expression(save_two_channel_series(tmp_path, values, processing, swap))[0], RATIOS
    )


def test_dye_swaps_with_unknown_ratio_direction_are_rejected(tmp_path):
    path = save_two_channel_series(tmp_path, SWAPPED_RATIOS, "loess")
    with pytest.raises(InputError, match=r"'GSM5', 'GSM6' have the reference in the other"):
        read_expression(path)
    assert_transposed_close(read_expression(path, ignore=["GSM5", "GSM6"])[0], RATIOS.iloc[:, :4])
