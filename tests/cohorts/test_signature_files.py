"""A file of `signatures` holds one signature, with one row per gene or probe."""

import pandas as pd
import pytest

from sigmeta import InputError
from sigmeta.cohorts.published import parse_signature_weights, read_signature
from tests.geo_files import save_file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method,gene,coefficient\na,ESR1,0.1\nb,ESR1,0.9\n", "'method'.*'a', 'b'"),
        ("Signature Name,gene,weight\na,ESR1,0.1\nb,MKI67,0.9\n", "2 signatures"),
        ("gene,weight\n(Intercept),1\nESR1,1\n(Intercept),2\nMKI67,1\n", "2 intercept"),
        ("rank,gene,weight\n1,ESR1,2\n2,TP53,1\n1,MKI67,3\n2,MYC,1\n", "'rank'"),
        ("gene,weight\nESR1,0.1\nMKI67,1\nesr1,0.9\n", "repeats.*'ESR1'"),
        ("gene,direction\nESR1,up\nESR1,down\n", "repeats.*'ESR1'"),
        ("ESR1,0.1\nESR1,0.1\n", "repeats.*'ESR1'"),
        ("gene,weight\nFIGF,0.1\nVEGFD,0.9\n", "repeats.*'FIGF', 'VEGFD'"),
        ("probe,gene,weight\n1_at,ESR1,0.1\n1_at,ESR1,0.9\n", "repeats.*'ESR1'"),
        ("gene,weight\nESR1,0.1\ngene,weight\nMKI67,0.9\n", "needs a number"),
    ],
)
def test_stacked_signatures_and_repeated_genes_are_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_signature(save_file(tmp_path / "signature.csv", text), ["coefficient"])


def test_frame_with_a_repeated_gene_is_rejected():
    table = pd.DataFrame({"gene": ["ESR1", "ESR1"], "a": [1, 2], "b": [0, 1]})
    with pytest.raises(InputError, match="repeats"):
        parse_signature_weights(table, ["coefficient_a", "coefficient_b"], "frame")


def test_weights_of_distinct_probes_of_one_gene_are_summed(tmp_path):
    text = "Probe Set ID,gene,weight\n1_at,ESR1,0.25\n2_at,ESR1,0.5\n3_at,,1\n4_at,,1\n"
    weights = read_signature(save_file(tmp_path / "signature.csv", text), ["coefficient"])
    assert weights["coefficient"].to_dict() == {"ESR1": 0.75}
