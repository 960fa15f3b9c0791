"""A compressed table gives the plain table's values, or an error that names the damage."""

import bz2
import gzip
import lzma
from compression import zstd

import pandas as pd
import pytest

from sigmeta import InputError, read_expression
from sigmeta.config.study import get_signature_name
from tests.factories import make_expression_frame, make_synthetic_study

EXPRESSION = make_expression_frame(make_synthetic_study((8,), genes=200)).round(3)
COMPRESSORS = {".gz": gzip, ".zst": zstd, ".xz": lzma, ".bz2": bz2}
pytestmark = pytest.mark.parametrize("suffix", COMPRESSORS)


def write_compressed(path, text):
    path.write_bytes(COMPRESSORS[path.suffix].compress(text.encode()))
    return path


def test_compressed_table_equals_plain_table(tmp_path, suffix):
    path = write_compressed(tmp_path / f"values.csv{suffix}", EXPRESSION.T.to_csv())
    pd.testing.assert_frame_equal(read_expression(path)[0], EXPRESSION, check_names=False)


def test_compressed_count_files_keep_their_sample_names(tmp_path, suffix):
    for name, values in (2**EXPRESSION).round().astype(int).iterrows():
        text = values.to_csv(sep="\t", header=False) + "__no_feature\t10\n"
        write_compressed(tmp_path / f"{name}.counts.txt{suffix}", text)
    assert list(read_expression(tmp_path)[0].index) == list(EXPRESSION.index)


@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_damaged_compressed_table_is_refused(tmp_path, suffix, damage):
    path = write_compressed(tmp_path / f"values.csv{suffix}", EXPRESSION.T.to_csv())
    content = path.read_bytes()
    path.write_bytes(content[:-40] if damage == "truncated" else content[:12] + b"\xff" * 400)
    with pytest.raises(InputError, match="truncated or damaged"):
        read_expression(path)


def test_signature_name_excludes_compression_suffix(suffix):
    assert get_signature_name(f"lists/sweeney.tsv{suffix}") == "sweeney"
