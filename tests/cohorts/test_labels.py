import pandas as pd
import pytest

from sigmeta.cohorts.labels import label_samples
from sigmeta.config.cohort import CohortConfig
from sigmeta.outcomes import make_class_outcome
from sigmeta.utils.errors import InputError

FIELDS = pd.DataFrame(
    {
        "title": ["P1 left", "p1 right", "P2 left", "P3 left", "P4 left", "P5 left"],
        "Disease State": [" Normal", "adenocarcinoma [G2]", "TUMOR", "adenoma", "", "NA"],
        "site_ch2": ["colon", "colon", "rectum", "colon", "colon", "colon"],
        "set": ["Training", "test", "train", "", "", ""],
        "code": ["0.0", "1.0", "1", "0", "", "1"],
    },
    index=list("abcdef"),
)
RULES = {
    "label_field": "disease_state",
    "labels": {"tumour": ["tumor", "*carcinoma*"]},
    "exclude": "adenoma",
}


def apply_label_rules(fields=FIELDS, **changes):
    cohort = CohortConfig(name="c", geo="GSE1", **(RULES | changes))
    return label_samples(fields, cohort, make_class_outcome(["normal", "tumour"]))


def test_labels_match_exactly_ignoring_case_and_unmatched_are_counted():
    samples, note = apply_label_rules()
    assert samples.to_dict("list") == {
        "label": ["normal", "tumour", "tumour"],
        "patient": ["a", "b", "c"],
        "split": ["train"] * 3,
    }
    assert "1 sample by `exclude` ('" in note and "Left out 2 samples with no value" in note
    assert "'tumour' stands for 'adenocarcinoma [G2]', 'TUMOR'" in note


@pytest.mark.parametrize(
    ("changes", "kept"),
    [
        ({"where": {"site": "col*"}}, "ab"),
        ({"exclude": "adeno*"}, "ac"),
        ({"exclude": "*"}, "ac"),
        (
            {"labels": {"tumour": ["tumor", "adenocarcinoma [g2]"], "normal": ["normal", "NA"]}},
            "abcf",
        ),
        ({"label_field": "code", "labels": {"normal": "0", "tumour": "1"}}, "abcdf"),
    ],
)
def test_rules_select_samples(changes, kept):
    assert list(apply_label_rules(**changes)[0].index) == list(kept)


def test_accented_label_matches_in_any_unicode_form():
    fields = pd.DataFrame({"label": ["contro\u0302le", "tumour"]})
    samples, _ = apply_label_rules(fields, label_field=None, labels={"normal": "contrôle"})
    assert list(samples["label"]) == ["normal", "tumour"]


def test_patients_and_splits_come_from_their_fields():
    samples, _ = apply_label_rules(
        patient_field="title", patient_pattern=r"(P\d+) ", split_field="set"
    )
    assert list(samples["patient"]) == ["P1", "P1", "P2"]
    assert list(samples["split"]) == ["train", "test", "train"]


def test_samples_without_patient_id_stay_separate():
    samples, _ = apply_label_rules(FIELDS.assign(patient="NA"), patient_field="patient")
    assert samples["patient"].is_unique


def test_expected_counts_identify_field_with_note():
    fields = FIELDS.assign(copy=FIELDS["Disease State"])
    samples, note = apply_label_rules(
        fields, label_field=None, expect={"normal": "1", "tumour": "2-3"}
    )
    assert list(samples.index) == list("abc")
    assert "'Disease State', found by the counts" in note


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"exclude": []}, r"match no class: 'adenoma' \(1\)"),
        ({"labels": {"normal": "*o*", "tumour": "tumor"}}, r"more than one class.*'TUMOR' \(1\)"),
        ({"label_field": "grade"}, r"no sample field 'grade'(.|\n)*site_ch2: 'colon' \(5\)"),
        ({"where": {"site": "liver"}}, r"keeps no sample.*'rectum' \(1\)"),
        ({"expect": {"tumour": "3"}}, r"asks for 3 tumour, but .* 2 tumour(.|\n)*code: "),
        ({"expect": {"tumour": "3"}, "label_field": None}, "no field gives that"),
        ({"patient_field": "title", "patient_pattern": "left"}, "nothing in 'p1 right'"),
        ({"split_field": "site"}, "needs 'train' or 'test'"),
    ],
)
def test_unmatched_rule_lists_available_values(changes, message):
    with pytest.raises(InputError, match=message):
        apply_label_rules(**changes)


def test_two_fields_matching_counts_with_different_samples_are_rejected():
    fields = FIELDS.assign(other=FIELDS["Disease State"].to_numpy()[::-1])
    with pytest.raises(InputError, match="'Disease State', 'other' give that with different"):
        apply_label_rules(fields, label_field=None, expect={"tumour": "2"})
