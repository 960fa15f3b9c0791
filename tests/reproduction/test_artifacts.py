import pandas as pd
import pytest

from sigmeta.config.methods import PAPER_METHOD_NAMES
from sigmeta.config.papers import PAPER_ARTIFACTS
from sigmeta.reproduction.artifacts import build_table, render_paper_page
from sigmeta.reproduction.simulations.simulation import METRIC_NAMES, summarise_simulation


@pytest.mark.parametrize("paper", PAPER_ARTIFACTS)
def test_every_artifact_has_a_builder_and_a_section_on_the_page(paper, tmp_path):
    page = render_paper_page(paper, [], tmp_path)
    assert page.count("Not built") == len(PAPER_ARTIFACTS[paper])


def test_simulation_tables_have_a_column_per_method_and_published_rows(tmp_path):
    replicates = pd.DataFrame(
        {"labels": labels, "scenario": 3, "rho": rho, "method": name, "majority": 0.5, "seconds": 1}
        | dict.fromkeys(METRIC_NAMES, rho + index / 100)
        | {"youden": -index / 100}
        for rho in (0.3, 0.6)
        for labels in ("literal", "centred")
        for index, name in enumerate(PAPER_METHOD_NAMES)
    )
    rows = {}
    for artifact in ("table1", "table2"):
        path = tmp_path / f"{artifact}.tsv"
        build_table("da_dsl_l2", artifact, [summarise_simulation([replicates])], path)
        rows[artifact] = path.read_text().replace("\t", ",").splitlines()
    assert rows["table1"][:5] == [
        "labels,scenario,rho,source,Lasso,M-Lasso,Elastic Net,M-Elastic Net,HLR,M-HLR,SGL,"
        "Meta-Lasso,DSL,DA-DSL-L2",
        "literal,3,0.3,sigmeta,30.00,31.00,32.00,33.00,34.00,35.00,36.00,37.00,38.00,39.00",
        "literal,3,0.6,sigmeta,60.00,61.00,62.00,63.00,64.00,65.00,66.00,67.00,68.00,69.00",
        "literal,3,0.6,published,60.01,75.04,63.02,73.27,63.67,71.79,74.55,75.02,75.35,79.22",
        "centred,3,0.3,sigmeta,30.00,31.00,32.00,33.00,34.00,35.00,36.00,37.00,38.00,39.00",
    ]
    assert rows["table2"][1].startswith("literal,3,0.3,sigmeta,0.00,-1.00,")
    assert rows["table2"][2].startswith("literal,3,0.3,published,43.37,")
    assert ">30.00<" in render_paper_page("da_dsl_l2", ["table1"], tmp_path)
