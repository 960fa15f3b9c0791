import random
from contextlib import suppress

import pytest
from isal import igzip

from sigmeta.cohorts.describe import describe_files
from sigmeta.formats import stream
from sigmeta.formats.read import read_datasets
from sigmeta.utils.errors import InputError
from tests.geo_files import (
    format_family_file,
    format_platform_file,
    format_sample_sheet,
    format_series_matrix,
    load_cohort_entry,
    make_probe_values,
    save_file,
)

VALUES = make_probe_values(rows=5, samples=3)
FILES = {
    "matrix": format_series_matrix(VALUES),
    "family": format_family_file(GPL1=VALUES),
    "table": VALUES.to_csv(),
    "sheet": format_sample_sheet(VALUES),
    "platform": format_platform_file(VALUES.index),
    "annotation": "probe\tsymbol\n" + "".join(f"{name}\tG{name[:2]}\n" for name in VALUES.index),
}
NOISE = [*'\t\n\r",; :=^!#.-0', "\0", "NA", "1e999", "///", "\n\n", "é", "_table_begin", "GSM1"]


@pytest.mark.parametrize("form", ["matrix", "family", "table"])
@pytest.mark.parametrize("limit", ["bytes", "unpacked bytes", "samples", "rows"])
def test_file_exceeding_limit_is_rejected(tmp_path, monkeypatch, form, limit):
    monkeypatch.setitem(stream.LIMITS, limit, 2)
    with pytest.raises(InputError, match=f"limit of 2 {limit}"):
        read_datasets([save_file(tmp_path / "x.gz", FILES[form])])


def test_decompression_bomb_is_rejected(tmp_path):
    path = save_file(tmp_path / "x.gz", igzip.compress(b"0" * 2**24, 3) * 64)
    with pytest.raises(InputError, match="past the limit"):
        read_datasets([path])


def corrupt_text(text, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 5, 40, 400])
        text = text[:start] + rng.choice([*NOISE, "", text[start:end] * 2]) + text[end:]
    return text


@pytest.mark.parametrize("form", FILES)
def test_corrupt_file_gives_valid_cohort_or_error_message(tmp_path, form, rounds=100):
    for name, text in FILES.items():
        save_file(tmp_path / name, text)
    entry = {
        "matrix": {"expression": "matrix", "annotation": "platform"},
        "platform": {"expression": "matrix", "annotation": "platform"},
        "family": {"expression": "family"},
    }.get(form, {"expression": "table", "samples": "sheet", "annotation": "annotation"})
    rng, loaded = random.Random(form), 0
    for _ in range(rounds):
        path = save_file(tmp_path / form, corrupt_text(FILES[form], rng))
        with suppress(InputError):
            assert all(isinstance(line, str) for line in describe_files([path], [], {"name": "c"}))
        with suppress(InputError):
            [cohort] = load_cohort_entry(tmp_path, **entry)
            assert cohort.expression.index.equals(cohort.samples.index)
            assert cohort.expression.index.is_unique and cohort.expression.columns.is_unique
            loaded += 1
    assert 0 < loaded < rounds
