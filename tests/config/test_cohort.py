import pytest
from pydantic import ValidationError

from sigmeta.config.cohort import CohortConfig, Sources


def make_cohort_config(**keys):
    return CohortConfig(**{"name": "c", "geo": "GSE1"} | keys)


def test_entry_is_parsed_and_round_trips():
    entry = make_cohort_config(
        geo=" gse12771",
        platform=["gpl6097", "GPL6102"],
        expect={"a": "81", "b": "80 - 81", "c": ["3", "5"]},
        floor="0.5",
    )
    assert entry.geo == "GSE12771"
    assert entry.cohort_names == ["c-GPL6097", "c-GPL6102"]
    assert entry.expect == {"a": (81, 81), "b": (80, 81), "c": (3, 5)}
    assert CohortConfig.model_validate_json(entry.model_dump_json()) == entry


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"geo": None}, "has no values"),
        ({"geo": "GSM1"}, "Write GSE or GDS"),
        ({"geo": "GSE1/../x"}, "not a GEO accession"),
        ({"name": "../x"}, "cannot name a file"),
        ({"synthetic": "north"}, "Keep one"),
        ({"platform": ["GPL1", "gpl1"]}, "twice"),
        ({"patient_pattern": "P"}, "`patient_field`"),
        ({"patient_field": "title", "patient_pattern": "("}, "not a regular expression"),
        ({"test_fraction": "0.3", "split_field": "set"}, "Keep one"),
        ({"role": "validation", "split_field": "set"}, "held out whole"),
        ({"scale": "log", "floor": "1"}, "does not use"),
        ({"labels": {"tumour": []}}, "empty list"),
        ({"expect": {"tumour": "9-3"}}, "not a count"),
        ({"lable_field": "x"}, "Did you mean 'label_field'"),
    ],
)
def test_invalid_keys_are_rejected(keys, message):
    with pytest.raises(ValidationError, match=message):
        make_cohort_config(**keys)


def test_server_must_be_url():
    assert Sources(geo_url="http://127.0.0.1:1/geo/").geo_url == "http://127.0.0.1:1/geo"
    with pytest.raises(ValidationError, match="not a web address"):
        Sources(geo_url="ftp.example.org")
