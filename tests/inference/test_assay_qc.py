"""Quality control of an assay's anchor, of a patient's sample and of replicate wells."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, anchor, load_model, predict, save_model
from sigmeta.cohorts import load
from sigmeta.formats.wells import average_wells
from tests.inference.assays import make_assay

MODEL, CT_VALUES, LABELS = make_assay()
PLATE, PATIENTS = CT_VALUES[:12], CT_VALUES[12:]


def compute_score_shift(plate, expected_plate=PLATE):
    """Return the mean change in the patients' scores when `plate` replaces `expected_plate`."""
    actual, expected = (
        anchor(MODEL, -ct_values, LABELS).predict(-PATIENTS)["score"]
        for ct_values in (plate, expected_plate)
    )
    assert actual.notna().all()
    return (actual - expected).mean()


@pytest.mark.parametrize("ct", [0, 3, 40, 45, 99, 999, np.nan])
@pytest.mark.parametrize("gene", ["G0", "G10"])
@pytest.mark.parametrize("well_count", [1, 3])
def test_anchor_excludes_samples_with_a_failed_well(caplog, ct, gene, well_count):
    plate = PLATE.copy()
    plate.loc[plate.index[:well_count], gene] = ct
    assert compute_score_shift(plate, PLATE[well_count:]) == pytest.approx(0, abs=1e-9)
    assert "Left out 'P0'" in caplog.text and gene in caplog.text


def test_anchor_bounds_the_influence_of_a_well_within_the_limits():
    plate = PLATE.copy()
    plate.iloc[0, 0] += 7
    assert 0 < compute_score_shift(plate) < 0.5 * 7 / len(plate)  # G0 has a weight of 1


def test_anchor_excludes_blank_and_scrambled_samples():
    plate = PLATE.copy()
    plate.iloc[0] += 9
    plate.iloc[1, :8] += [3, 3, -3, -3] * 2
    assert compute_score_shift(plate, PLATE[2:]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_anchor_keeps_every_valid_sample(seed):
    model, ct_values, labels = make_assay(sample_count=4 + 3 * seed, seed=seed)
    assert "Left out" not in anchor(model, -ct_values, labels).anchor.text


@pytest.mark.parametrize("ct", [0, 40, 45, np.nan])
@pytest.mark.parametrize("well_count", [11, 12])
def test_anchor_refuses_an_undetected_target_and_names_its_substitute(tmp_path, ct, well_count):
    save_model(MODEL, tmp_path / "assay.npz")
    plate = PLATE.copy()
    plate.iloc[:well_count, 2] = ct
    with pytest.raises(InputError, match=r"target G2 was detected in [01] of 12.* S2\..*: \[G2\]"):
        anchor(load_model(tmp_path / "assay.npz"), -plate, LABELS)


def test_anchor_refuses_an_undetected_reference_and_a_target_without_counts():
    with pytest.raises(InputError, match=r"reference G9 was detected in 0.*`references`"):
        anchor(MODEL, -PLATE.assign(G9=40), LABELS)
    with pytest.raises(InputError, match="target G2 was detected in 0"):
        anchor(MODEL, (36 - PLATE).assign(G2=0), LABELS)


def test_anchor_keeps_a_target_at_the_detection_limit():
    plate = PLATE.assign(G0=(PLATE["G0"] - PLATE["G0"].mean() + 37).mask(LABELS == "control", 40))
    assert "Left out" not in anchor(MODEL, -plate, LABELS).anchor.text


def test_anchor_refuses_a_case_mix_if_many_samples_fail():
    plate = PLATE.copy()
    plate.iloc[:8:2, 0] = 0
    with pytest.raises(InputError, match=r"4 of 12 samples failed QC.*'P6'"):
        anchor(MODEL, -plate, case_mix=["case=6", "control=6"])


def test_anchor_with_too_few_passing_samples_gives_the_reasons():
    with pytest.raises(InputError, match=r"batch has 0.*too little RNA"):
        anchor(MODEL, -PLATE.assign(G8=36, G9=37, G10=38), LABELS)


@pytest.mark.parametrize(("offset", "is_scored"), [(-4, True), (4, True), (8, False)])
@pytest.mark.parametrize("transform", [np.negative, lambda ct: 38 - ct], ids=["ct", "log counts"])
def test_sample_with_too_little_rna_gets_no_call(offset, is_scored, transform):
    row = anchor(MODEL, transform(PLATE), LABELS).predict(transform(PLATE[:1] + offset)).iloc[0]
    assert pd.notna(row["score"]) == is_scored
    assert ("too little RNA" in row["note"]) != is_scored


def test_unanchored_assay_does_not_score_a_blank_or_an_error_code():
    X = pd.concat([PLATE[:1] * 0.1 + 36, PLATE[1:2].assign(G0=0), PLATE[2:3]])
    assert MODEL.predict(-X)["score"].notna().tolist() == [False, False, True]


def test_assay_anchored_on_delta_ct_scores_raw_ct():
    delta_ct = PLATE.sub(PLATE.iloc[:, 8:].mean(axis=1), axis=0)
    assert anchor(MODEL, -delta_ct, LABELS).predict(-PATIENTS)["score"].notna().all()


@pytest.mark.parametrize(("target_count", "is_scored"), [(1, True), (4, True), (5, False)])
def test_sample_with_mostly_undetected_targets_gets_no_call(target_count, is_scored):
    X = PATIENTS.iloc[[0, 0]].copy()
    X.iloc[0, :target_count], X.iloc[1, :target_count] = 40, 45
    predictions = anchor(MODEL, -PLATE, LABELS).predict(-X)
    assert predictions["note"].str.contains("undetected").all()
    assert predictions["score"].nunique() == is_scored


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("ND ND 30", np.nan),
        ("ND ND ND 30 30.2", np.nan),
        ("ND ND 38", 40),
        ("ND ND", 40),
        ("ND 30", 30),
        ("ND 30 30.4", 30.2),
        ("ND 30 33", np.nan),
        ("45 45 30", np.nan),
        ("45 30", 30),
        ("41 44", 42.5),
        ("ND 42 38", 41),
        ("31.02 32.02 32.02", (31.02 + 2 * 32.02) / 3),
    ],
)
def test_replicates_are_averaged_by_majority(cells, expected):
    wells = pd.DataFrame({"ct": cells.split(), "sample": "P", "gene": "G", "exclusion": ""})
    dataset = average_wells(wells.assign(well=""), Path("run.csv"), [])
    assert dataset.values.loc["P", "G"] == pytest.approx(expected, nan_ok=True)
    assert ("disagree" in " ".join(dataset.notes)) == np.isnan(expected)


@pytest.mark.parametrize("cell", ["Undetermined", 40, 38.5])
def test_file_of_one_blank_sample_gets_a_row_with_the_reason(tmp_path, cell):
    pd.DataFrame(cell, PLATE.index[:1], PLATE.columns).to_csv(tmp_path / "new.csv")
    row = predict(anchor(MODEL, -PLATE, LABELS), tmp_path / "new.csv").iloc[0]
    assert pd.isna(row["predicted"]) and "RNA" in row["note"]


def test_file_of_counts_is_read_once_and_not_as_counts_per_million(tmp_path, monkeypatch):
    (counts := np.exp2(36 - PLATE).round()).to_csv(tmp_path / "counts.csv")
    monkeypatch.setattr(load, "read_datasets", reader := Mock(wraps=load.read_datasets))
    scores = predict(MODEL, tmp_path / "counts.csv")["score"]
    np.testing.assert_allclose(scores, MODEL.predict(np.log2(counts))["score"], atol=1e-12)
    assert reader.call_count == 1


def test_discordant_replicates_cost_only_their_sample(tmp_path):
    table = pd.concat([PATIENTS[:3]] * 3).astype(object)
    table.iloc[[0, 3], 0] = "Undetermined"
    table.to_csv(tmp_path / "new.csv")
    predictions = predict(anchor(MODEL, -PLATE, LABELS), tmp_path / "new.csv")
    assert predictions["score"].notna().tolist() == [False, True, True]
    assert "replicates disagree" in predictions["note"][0]


@pytest.mark.parametrize("ct", [-1, 1, 4.9])
@pytest.mark.parametrize("gene", ["G0", "G10"])
def test_ct_within_the_baseline_cycles_gets_no_call(ct, gene):
    row = MODEL.predict(-PATIENTS[:1].assign(**{gene: ct})).iloc[0]
    assert pd.isna(row["score"]) and gene in row["note"]


def test_valid_samples_with_correlated_genes_are_rarely_rejected():
    """The laboratory's genes vary more than training's, and half of them share one factor."""
    rng, rejected_fractions = np.random.default_rng(0), []
    for seed in range(40):
        model, ct_values, labels = make_assay(12, sample_count=210, seed=seed)
        loadings = np.array([1, 1, 0, 0] * 3 + [0, 0, 1])
        ct_values += np.outer(rng.normal(0, 2, len(ct_values)), loadings)
        anchored = anchor(model, -ct_values[:10], labels)
        X = -ct_values[10:].to_numpy()
        notes = anchored.anchor.profile.describe_mismatches(
            anchored.aligner.subtract_reference_mean(X)
        )
        is_failed = anchored.aligner.check_samples(X, True).unusable
        rejected_fractions.append(np.mean(is_failed | (np.array(notes) != "")))
    assert np.mean(rejected_fractions) < 0.01


@pytest.mark.parametrize("layout", ["matrix", "wells"])
def test_sample_with_only_empty_wells_gets_a_row_with_the_reason(tmp_path, layout):
    table = pd.concat([PATIENTS[:2]] * 2)
    table.loc["P12"] = np.nan
    if layout == "wells":
        table = table.melt(var_name="Target", value_name="Ct", ignore_index=False)
    table.to_csv(tmp_path / "new.csv")
    predictions = predict(MODEL, tmp_path / "new.csv", scale="ct").set_index("sample")
    assert predictions["score"].notna().to_dict() == {"P12": False, "P13": True}
    assert "RNA" in predictions.loc["P12", "note"]
