import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigmeta.formats.fields import parse_sample_fields
from sigmeta.formats.read import read_datasets
from tests.geo_files import format_series_matrix, make_probe_values, save_file

KEYS = ["tissue", "age (years)", "er status", "genotype/variation"]
SAMPLE = st.dictionaries(st.sampled_from(KEYS), st.sampled_from(["colon", "10:30", "a, b", "3+3"]))


@given(st.lists(SAMPLE, min_size=1, max_size=5))
def test_missing_field_does_not_shift_other_fields(tmp_path_factory, samples):
    cells = [[f"{key}: {value}" for key, value in s.items()] + [""] * len(KEYS) for s in samples]
    lines = [
        ("characteristics_ch1", [row[position] for row in cells]) for position in range(len(KEYS))
    ]
    text = format_series_matrix(make_probe_values(samples=len(samples)), lines)
    [dataset] = read_datasets([save_file(tmp_path_factory.mktemp("geo") / "m.txt", text)])
    rows = dataset.fields.to_dict("index").values()
    assert [{key: value for key, value in row.items() if value} for row in rows] == samples


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["t=tumor; n=normal: T"], {"t=tumor; n=normal": "T"}),
        (["timepoint:0"], {"timepoint": "0"}),
        (["time (h:min): 10:30"], {"time (h:min)": "10:30"}),
        (["drug: A", "drug: B", "Drug: A"], {"drug": "A", "drug_2": "B"}),
        (["age: 5", "tumour"], {"age": "5", "characteristics_2": "tumour"}),
        (["diluted 1:100"], {"characteristics_1": "diluted 1:100"}),
        (["age: 5; sex: M"], {"age": "5", "sex": "M"}),
        (["ER: +, PR: -, grade: 2"], {"ER": "+", "PR": "-", "grade": "2"}),
        (["type: carcinoma, grade: 2"], {"type": "carcinoma, grade: 2"}),
        (["Line = a (mat: gs(1)); Sex = M"], {"Line": "a (mat: gs(1))", "Sex": "M"}),
    ],
)
def test_characteristics_are_read_by_their_keys(cells, expected):
    assert parse_sample_fields({"s": {"characteristics_ch1": cells}}).loc["s"].to_dict() == expected


def test_keys_on_the_second_channel_and_in_the_description_are_fields():
    metadata = {
        "description": ["Chemo: none, ER: POS; tissue: skin", "See https://example.org"],
        "characteristics_ch1": ["tissue: reference"],
        "characteristics_ch2": ["tissue: colon"],
    }
    row = parse_sample_fields({"s": metadata}).loc["s"]
    assert row.drop("description").to_dict() == {
        "tissue": "reference",
        "tissue_ch2": "colon",
        "Chemo": "none",
        "ER": "POS",
        "tissue_2": "skin",
        "description_2": "See https://example.org",
    }


def test_field_keys_are_case_insensitive():
    cells = {"a": "Tissue: colon", "b": "tissue: liver"}
    fields = parse_sample_fields(
        {name: {"characteristics_ch1": [cell]} for name, cell in cells.items()}
    )
    assert fields.to_dict("list") == {"Tissue": ["colon", "liver"]}
