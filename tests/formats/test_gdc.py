"""GDC carts: one directory per File ID, and a sample sheet that maps files to samples."""

import shutil
import uuid

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, read_expression
from sigmeta.config.cohort import CohortConfig, Sources
from sigmeta.sources.local import list_local_files
from tests.geo_files import load_cohort_entry, save_file

COUNTS = np.random.default_rng(0).integers(50, 900, (4, 3))
GENES = {"ENSG00000146648.19": "EGFR", "ENSG00000136997.21": "MYC", "ENSG00000141510.18": "TP53"}
FILE_IDS = [str(uuid.UUID(f"{digit}" * 32)) for digit in "abcd"]
FILE_SUFFIX = ".rna_seq.augmented_star_gene_counts.tsv"
SHEET_NAME = "gdc_sample_sheet.2024-01-31.tsv"
LABEL_KEYS = {"label_field": "Sample Type", "labels": {"tumour": "Primary*", "normal": "*Normal"}}


def write_cart(directory, sheet_directory, project="TCGA-AB"):
    """Write 4 files of 2 cases. The last 2 files are aliquots of one sample."""
    case_ids = [f"{project}-000{number}" for number in (1, 1, 2, 2)]
    sheet = pd.DataFrame(
        {
            "File ID": FILE_IDS,
            "File Name": [f"{uuid.UUID(digit * 32)}{FILE_SUFFIX}" for digit in "4321"],
            "Data Type": "Gene Expression Quantification",
            "Case ID": case_ids,
            "Sample ID": np.char.add(case_ids, ["-01A", "-11A", "-01A", "-01A"]),
            "Sample Type": ["Primary Tumor", "Solid Tissue Normal", *["Primary Tumor"] * 2],
        }
    )
    directory.mkdir()
    for file_id, file_name, counts in zip(FILE_IDS, sheet["File Name"], COUNTS, strict=True):
        text = "# gene-model: GENCODE v36\n"
        text += "gene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\n"
        text += "N_unmapped\t\t\t9\t9\t9\nN_noFeature\t\t\t5\t900\t900\n"
        for (gene_id, symbol), count in zip(GENES.items(), counts, strict=True):
            text += f"{gene_id}\t{symbol}\tprotein_coding\t{count}\t{count // 2}\t{count // 2}\n"
        save_file(directory / file_id / file_name, text)
    save_file(directory / "MANIFEST.txt", "id\tfilename\tmd5\tsize\tstate\n")
    return save_file(sheet_directory / SHEET_NAME, sheet.to_csv(sep="\t", index=False))


@pytest.mark.parametrize("project", ["TCGA-AB", "C3L"])
@pytest.mark.parametrize("is_sheet_configured", [False, True])
@pytest.mark.parametrize("layout", ["sheet inside", "sheet beside", "archive"])
def test_sample_sheet_gives_sample_ids_and_patients(tmp_path, layout, is_sheet_configured, project):
    cart = tmp_path / "cart"
    sheet_path = write_cart(cart, cart if layout == "sheet inside" else tmp_path, project)
    expression = shutil.make_archive(cart, "gztar", cart) if layout == "archive" else str(cart)
    sheet_key = {"samples": sheet_path} if is_sheet_configured else {}
    [cohort] = load_cohort_entry(tmp_path, expression=expression, **sheet_key, **LABEL_KEYS)
    assert cohort.samples[["label", "patient"]].T.to_dict("list") == {
        f"{project}-0001-01A": ["tumour", f"{project}-0001"],
        f"{project}-0001-11A": ["normal", f"{project}-0001"],
        f"{project}-0002-01A_cccccccc": ["tumour", f"{project}-0002"],
        f"{project}-0002-01A_dddddddd": ["tumour", f"{project}-0002"],
    }
    expected = np.log2(COUNTS / COUNTS.sum(axis=1, keepdims=True) * 1e6 + 1)
    np.testing.assert_allclose(cohort.expression[list(GENES.values())], expected)
    assert str(sheet_path) in list_local_files(
        CohortConfig(name="c", expression=expression), Sources()
    )


def test_cart_matches_a_clinical_sheet_only_with_its_sample_sheet(tmp_path):
    sheet_path = write_cart(tmp_path / "cart", tmp_path)
    save_file(tmp_path / "clinical.csv", "case,age\nTCGA-AB-0001,50\nTCGA-AB-0002,60\n")
    keys = {"expression": "cart", "samples": "clinical.csv", "value_field": "age"}
    assert list(load_cohort_entry(tmp_path, **keys)[0].samples["value"]) == [50, 60, 60]
    sheet_path.unlink()
    with pytest.raises(InputError, match="gdc_sample_sheet"):
        load_cohort_entry(tmp_path, **keys)


@pytest.mark.parametrize("is_flat", [False, True])
def test_sample_sheet_in_another_directory_matches_by_file(tmp_path, is_flat):
    cart = tmp_path / "cart"
    sheet_path = write_cart(cart, tmp_path / "metadata", "C3L")
    for path in list(cart.glob("*/*.tsv")) * is_flat:
        path.move_into(cart)
    [cohort] = load_cohort_entry(tmp_path, expression="cart", samples=sheet_path, **LABEL_KEYS)
    assert sorted(cohort.samples["patient"]) == ["C3L-0001"] * 2 + ["C3L-0002"] * 2


def test_files_and_sheet_rows_without_a_counterpart_are_named(tmp_path):
    write_cart(tmp_path / "cart", tmp_path)
    unlisted_id = str(uuid.UUID("e" * 32))
    (tmp_path / "cart" / FILE_IDS[0]).rename(tmp_path / "cart" / unlisted_id)
    next((tmp_path / "cart" / unlisted_id).iterdir()).rename(
        tmp_path / "cart" / unlisted_id / f"{uuid.UUID(int=0)}{FILE_SUFFIX}"
    )
    expression, notes = read_expression(tmp_path / "cart")
    assert unlisted_id in expression.index
    assert "'TCGA-AB-0001-01A'" in notes["source"] and f"'{unlisted_id}'" in notes["source"]
