"""Sample sheets and tables in the formats of TCGA, cBioPortal and GenePattern."""

import numpy as np
import pytest

from sigmeta import InputError, read_expression
from tests.geo_files import (
    assert_transposed_close,
    format_sample_sheet,
    load_cohort_entry,
    make_alternating_labels,
    make_log_values,
    save_file,
)

VALUES = make_log_values()
BARCODES = [f"TCGA-AB-000{n}-01A-11R-A29R-07" for n in range(1, 5)]
BARCODES += ["TCGA-AB-0001-11A-11R-A29R-07", "TCGA-AB-0002-06A-11R-A29R-07"]
BIOTAB = """bcr_patient_uuid,bcr_patient_barcode,vital_status,last_contact_days_to,death_days_to
bcr_patient_uuid,bcr_patient_barcode,vital_status,days_to_last_followup,days_to_death
CDE_ID:,CDE_ID:2003301,CDE_ID:5,CDE_ID:3008273,CDE_ID:3165475
A9-1,TCGA-AB-0001,Dead,[Not Available],300
A9-2,TCGA-AB-0002,Alive,1200,[Not Applicable]
A9-3,TCGA-AB-0003,Dead,20,450
A9-4,TCGA-AB-0004,Alive,-7,[Not Applicable]
""".replace(",", "\t")
GDC = "case_id\tcase_submitter_id\tvital_status\tlast_contact_days_to\tdeath_days_to\ttreatment\n"
GDC += "".join(
    f"{row}\t{treatment}\n".replace("[Not Available]", "'--")
    for row in BIOTAB.splitlines()[3:]
    for treatment in ("Radiation", "Pharmaceutical")
)
CBIOPORTAL = "#Patient Identifier\tStatus\tContact\tDeath\n#STRING\tSTRING\tNUMBER\tNUMBER\n"
CBIOPORTAL += "PATIENT_ID\tVITAL_STATUS\tLAST_CONTACT_DAYS_TO\tDEATH_DAYS_TO\n"
CBIOPORTAL += "".join(row.partition("\t")[2] + "\n" for row in BIOTAB.splitlines()[3:])


@pytest.mark.parametrize("separator", "-.")
@pytest.mark.parametrize("text", [BIOTAB, GDC, CBIOPORTAL], ids=["biotab", "GDC", "cBioPortal"])
def test_patient_follow_up_is_joined_to_tumour_samples(tmp_path, text, separator):
    names = [name.replace("-", separator) for name in BARCODES]
    save_file(tmp_path / "x.csv", VALUES.set_axis(names, axis=1).to_csv())
    save_file(tmp_path / "s.txt", text)
    rules = {"time_field": ["last_contact_days_to", "death_days_to"], "event_field": "vital_status"}
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", samples="s.txt", classes=[], **rules)
    assert cohort.samples[["time", "event", "patient"]].T.to_dict("list") == {
        names[0]: [300, 1, "TCGA-AB-0001"],
        names[1]: [1200, 0, "TCGA-AB-0002"],
        names[2]: [450, 1, "TCGA-AB-0003"],
        names[5]: [1200, 0, "TCGA-AB-0002"],
    }
    assert f"no tumours by their barcodes: '{names[4]}'" in cohort.notes["source"]


def test_barcodes_distinguish_tumour_from_normal(tmp_path):
    save_file(tmp_path / "x.csv", VALUES.set_axis(BARCODES, axis=1).to_csv())
    save_file(tmp_path / "s.txt", BIOTAB)
    rules = {"labels": {"tumour": "primary*"}, "exclude": "metastasis"}
    [cohort] = load_cohort_entry(
        tmp_path, expression="x.csv", samples="s.txt", label_field="sample_type", **rules
    )
    assert list(cohort.samples["label"]) == ["tumour"] * 4 + ["normal"]


def test_prefix_of_two_samples_matches_neither(tmp_path):
    names = [f"P{n}_{tissue}" for n in "123" for tissue in "NT"]
    save_file(tmp_path / "x.csv", VALUES.set_axis(names, axis=1).to_csv())
    save_file(tmp_path / "s.csv", "sample,label\nP1,normal\nP2,tumour\nP3,normal\n")
    with pytest.raises(InputError, match="Use the same sample IDs"):
        load_cohort_entry(tmp_path, expression="x.csv", samples="s.csv")


def test_cbioportal_download_uses_sample_ids(tmp_path):
    table = VALUES.T.reset_index(names="SAMPLE_ID")
    table.insert(0, "STUDY_ID", "gbm_tcga")
    assert_transposed_close(
        read_expression(save_file(tmp_path / "x", table.to_csv(sep="\t", index=False)))[0], VALUES
    )


def load_with_cls_file(tmp_path, text, **entry):
    table = VALUES.reset_index(names="NAME")
    table.insert(1, "Description", "na")
    save_file(tmp_path / "x.gct", "#1.2\n12\t6\n" + table.to_csv(sep="\t", index=False))
    save_file(tmp_path / "x.cls", text)
    return load_cohort_entry(tmp_path, expression="x.gct", samples="x.cls", **entry)[0]


@pytest.mark.parametrize(
    "lines",
    [
        "# normal tumour\n0 1 0 1 0 1",
        "#normal\ttumour\n1 2 1 2 1 2 \n",
        "# tumour normal\r\n" + " ".join(make_alternating_labels(VALUES)),
    ],
)
def test_cls_file_labels_columns_in_order(tmp_path, lines):
    cohort = load_with_cls_file(tmp_path, f"6 2 1\n{lines}")
    assert_transposed_close(cohort.expression, VALUES)
    assert list(cohort.samples["label"]) == make_alternating_labels(VALUES)


def test_cls_file_accepts_numbers(tmp_path):
    cohort = load_with_cls_file(tmp_path, "#numeric\n#dose\n0 1.5 2 3 4 5\n", value_field="dose")
    np.testing.assert_array_equal(cohort.samples["value"], [0, 1.5, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("labels", "cause"), [("1 0 1 0 1 0", "Programs disagree"), ("0 1 0 1", "4 values for 6")]
)
def test_ambiguous_cls_file_is_rejected(tmp_path, labels, cause):
    with pytest.raises(InputError, match=cause):
        load_with_cls_file(tmp_path, f"6 2 1\n# normal tumour\n{labels}\n")


def test_gsea_example_is_read(real_data):
    files = {"expression": "Leukemia_hgu95av2.gct.gz", "samples": "Leukemia.cls"}
    [cohort] = load_cohort_entry(real_data / "forms", classes=["ALL", "AML"], **files)
    assert list(cohort.samples["label"]) == [name[:3] for name in cohort.samples.index]
    assert len(cohort.samples) == 48


@pytest.mark.parametrize("rules", [{}, {"exclude": "*"}])
def test_label_error_reports_windows_1252_encoding(tmp_path, rules):
    save_file(tmp_path / "x.csv", VALUES.to_csv())
    save_file(
        tmp_path / "s.csv",
        format_sample_sheet(VALUES).replace("normal", "contrôle").encode("cp1252"),
    )
    with pytest.raises(InputError, match=r"Windows-1252.*CSV UTF-8"):
        load_cohort_entry(
            tmp_path, expression="x.csv", samples="s.csv", labels={"normal": "contrôle"}, **rules
        )
