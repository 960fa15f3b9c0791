import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, SignatureModel, load_model, predict, save_model
from sigmeta.utils.install import ROOT
from tests.factories import make_synthetic_study

FORMAT_1_DIRECTORY = Path(__file__).with_name("format1")


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    study, directory = make_synthetic_study(), tmp_path_factory.mktemp("model")
    frame = pd.DataFrame(study.X, study.samples["sample"], study.genes)
    model = SignatureModel().fit(frame[:54], study.samples["label"][:54], study.cohorts[:54])
    save_model(model, directory / "model.npz")
    return directory / "model.npz", model, frame[54:]


@pytest.mark.parametrize(
    "path", sorted(FORMAT_1_DIRECTORY.glob("*.npz")), ids=lambda path: path.stem
)
def test_format_1_model_gives_stored_predictions(path):
    expected = pd.read_csv(
        FORMAT_1_DIRECTORY / f"{path.stem}.tsv", sep="\t", dtype={"predicted": str}
    )
    pd.testing.assert_frame_equal(
        predict(path, FORMAT_1_DIRECTORY / "new.tsv")[expected.columns], expected, rtol=1e-5
    )


def test_predict_maps_probes_takes_logs_and_reports_absent_genes(saved_model, tmp_path, caplog):
    path, model, X_new = saved_model
    absent = model.signature_["gene"].iloc[-1]
    remaining = X_new.drop(columns=absent)
    (2**remaining).add_suffix("_at").T.to_csv(tmp_path / "new.csv")
    pd.DataFrame({"probe": remaining.columns + "_at", "symbol": remaining.columns}).to_csv(
        tmp_path / "probes.csv", index=False
    )
    with caplog.at_level(logging.WARNING):
        table = predict(path, tmp_path / "new.csv", tmp_path / "probes.csv", floor=1e-9)
    assert (
        list(table.columns) == ["sample", "label", "predicted", "probability", "note"]
        and absent in caplog.text
    )
    np.testing.assert_allclose(table["probability"], model.predict_proba(remaining)[:, 1])


def test_newer_format_is_rejected(saved_model, tmp_path):
    np.savez(tmp_path / "newer.npz", **dict(np.load(saved_model[0])) | {"format_version": 4})
    with pytest.raises(InputError, match="format 4, from a newer sigmeta"):
        load_model(tmp_path / "newer.npz")


@pytest.mark.parametrize(
    "corruption", ["cut", "flipped", "empty", "text", "lost array", "short array", "pickled"]
)
def test_corrupt_file_is_rejected(saved_model, tmp_path, corruption):
    raw, arrays, path = (
        saved_model[0].read_bytes(),
        dict(np.load(saved_model[0])),
        tmp_path / "bad.npz",
    )
    middle = len(raw) // 2
    contents = {
        "cut": raw[:middle],
        "flipped": raw[:middle] + bytes(64) + raw[middle + 64 :],
        "empty": b"",
        "text": b"gene\t1\n",
    }
    if corruption in contents:
        path.write_bytes(contents[corruption])
    else:
        slopes = arrays.pop("model.scorer.slopes")
        changes = {"short array": slopes[:, :5], "pickled": slopes.astype(object)}
        np.savez(
            path,
            **arrays,
            **({"model.scorer.slopes": changes[corruption]} if corruption in changes else {}),
        )
    with pytest.raises(InputError, match="is damaged"):
        load_model(path)


@pytest.mark.parametrize("identifier_type", ["previous", "symbol", "ensembl", "entrez"])
@pytest.mark.parametrize("stem", ["ranks", "survival"])
def test_format_1_model_with_previous_symbols_matches_any_identifier_type(
    tmp_path, stem, identifier_type
):
    hgnc = pd.read_csv(ROOT / "resources/genes.tsv.gz", sep="\t", skiprows=1, dtype=str)
    symbol_counts = Counter([*hgnc["symbol"], *"|".join(hgnc["previous"].dropna()).split("|")])
    hgnc = hgnc[
        hgnc["previous"].str.fullmatch(r"[A-Z]{4}\d+") & (hgnc["previous"].map(symbol_counts) == 1)
    ]
    X_new, arrays = (
        pd.read_csv(FORMAT_1_DIRECTORY / "new.tsv", sep="\t"),
        dict(np.load(FORMAT_1_DIRECTORY / f"{stem}.npz")),
    )
    hgnc = hgnc.dropna()[: len(X_new)].set_axis(X_new["gene"])
    arrays["model.genes"] = hgnc["previous"][arrays["model.genes"]].to_numpy(str)
    np.savez(tmp_path / "old.npz", **arrays)
    X_new.assign(gene=hgnc[identifier_type].to_numpy()).to_csv(tmp_path / "new.csv", index=False)

    expected = pd.read_csv(FORMAT_1_DIRECTORY / f"{stem}.tsv", sep="\t", dtype={"predicted": str})
    predictions = predict(tmp_path / "old.npz", tmp_path / "new.csv")
    pd.testing.assert_frame_equal(predictions[expected.columns], expected, rtol=1e-5)
    frame = X_new.set_index("gene").T.set_axis(hgnc[identifier_type], axis=1)
    frame_predictions = load_model(tmp_path / "old.npz").predict(frame).reset_index(drop=True)
    pd.testing.assert_frame_equal(frame_predictions, predictions[frame_predictions.columns])
