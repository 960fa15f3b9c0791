"""Variants of cBioPortal's file formats."""

import lzma

import pandas as pd
import pytest

from sigmeta.config.cohort import Sources
from sigmeta.config.follow_up import Alterations
from sigmeta.follow_up.cbioportal import find_study, read_profiles
from sigmeta.utils.errors import InputError

GENES = ["TP53", "EGFR"]
CNA_META = "genetic_alteration_type: COPY_NUMBER_ALTERATION\ndatatype: {}\ndata_filename: {}\n"


def write_study(directory, **files):
    files["data_clinical_sample"] = "SAMPLE_ID,PATIENT_ID\nS1,P1\nS2,P2\nS3,P3\n"
    for name, text in files.items():
        (directory / f"{name}.txt").write_text(text.replace(",", "\t"))
    return directory


@pytest.mark.parametrize(
    ("datatype", "text"),
    [
        ("DISCRETE", "Hugo_Symbol,S1,S2\nTP53,-1.5,0\nEGFR,0,2\n"),
        ("DISCRETE", "Entrez_Gene_Id,S1,S2\n7157,-2,0\n1956,0,2\n"),
        ("DISCRETE", "Hugo_Symbol,Entrez_Gene_Id,S1,S2\n,7157,-2,0\nEGFR,,0,2\n"),
        ("DISCRETE_LONG", "Hugo_Symbol,Sample_Id,Value\nTP53,S1,-1.5\nEGFR,S2,2\n"),
        (
            "DISCRETE_LONG",
            "Entrez_Gene_Id,SAMPLE_ID,value\n7157,S1,-2\n7157,S2,0\n1956,S1,0\n1956,S2,2\n",
        ),
    ],
)
def test_copy_number_formats_give_equal_calls(tmp_path, datatype, text):
    write_study(tmp_path, meta_cna=CNA_META.format(datatype, "data_cna_1.txt"), data_cna_1=text)
    expected = pd.DataFrame([[-2, 0], [0, 2], [None, None]], ["S1", "S2", "S3"], GENES, float)
    pd.testing.assert_frame_equal(
        read_profiles(tmp_path, GENES).copies, expected, check_names=False
    )


def test_case_list_marks_samples_without_rows_in_a_long_file_as_profiled(tmp_path):
    write_study(tmp_path, data_cna="Hugo_Symbol,Sample_Id,Value\nTP53,S1,-2\n")
    (tmp_path / "case_lists").mkdir()
    (tmp_path / "case_lists/cases_cna.txt").write_text("case_list_ids: S1\tS2\tS3\n")
    assert list(read_profiles(tmp_path, GENES).copies["TP53"]) == [-2, 0, 0]


def test_continuous_copy_numbers_are_not_read_as_calls(tmp_path):
    meta = CNA_META.format("LOG2-VALUE", "data_cna.txt")
    write_study(tmp_path, meta_cna=meta, data_cna="Hugo_Symbol,S1\nTP53,-1.5\n")
    with pytest.raises(InputError, match="not a cBioPortal study"):
        read_profiles(tmp_path, GENES)


@pytest.mark.parametrize(
    ("statuses", "is_counted"),
    [
        ("Somatic,Valid", True),
        ("Germline,", True),
        ("None,", False),
        ("LOH,", False),
        ("WildType,", False),
        ("Somatic,Redacted", False),
    ],
)
@pytest.mark.parametrize(("column", "gene"), [("Hugo_Symbol", "TP53"), ("Entrez_Gene_Id", "7157")])
def test_mutations_are_filtered_by_status(tmp_path, column, gene, statuses, is_counted):
    text = f"{column},Tumor_Sample_Barcode,Variant_Classification,Mutation_Status,Validation_Status"
    write_study(tmp_path, data_mutations=f"{text}\n{gene},S1,Missense_Mutation,{statuses}\n")
    assert list(read_profiles(tmp_path, GENES).mutated["TP53"]) == [is_counted, 0, 0]


def test_mirrored_archive_is_found_with_any_compression(tmp_path):
    (tmp_path / "luad.tar.xz").write_bytes(lzma.compress(b""))
    sources = Sources(mirror=str(tmp_path), offline=True)
    path = find_study(Alterations(cbioportal="luad"), sources, tmp_path / "cache")
    assert path == tmp_path / "luad.tar.xz"
