"""Tables that are written only if they have rows."""

from tests.workflow.cli_helpers import read_tsv_table, run_with_config
from tests.workflow.test_reruns import make_config


def test_table_that_becomes_empty_is_removed_and_fails_as_a_target(tmp_path):
    target, results = "results/s/signature.tsv", tmp_path / "results/s"
    run_with_config(tmp_path, make_config(tmp_path), target)
    assert len(read_tsv_table(tmp_path / target))

    config = make_config(tmp_path, methods=[{"name": "m_lasso", "lambda1": [9]}])
    assert "would have no rows" in run_with_config(tmp_path, config, target, expect=1)
    assert not (tmp_path / target).exists() and not (results / "set_aside").exists()
    assert all(len(read_tsv_table(path)) for path in results.glob("*.tsv"))
