import gzip
import os
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from sigmeta import predict
from sigmeta.config.load import read_yaml
from sigmeta.utils.install import ROOT
from tests import real_studies
from tests.factories import (
    OUTCOMES,
    get_study_classes,
    make_synthetic_study,
    replace_sample_columns,
    run_study_evaluation,
    write_cohorts,
)
from tests.workflow.cli_helpers import (
    kill_process_tree,
    read_result_files,
    read_tsv_table,
    run_with_config,
    start_run,
)


def make_config(study, directory, **settings):
    return {
        "offline": True,
        "studies": [
            {
                "name": "s",
                "classes": get_study_classes(study),
                "cohorts": write_cohorts(study, directory),
                **settings,
            }
        ],
    }


def test_results_are_independent_of_cores_job_size_and_interruption(tmp_path):
    study, fast_settings = (
        make_synthetic_study((30, 24)),
        {"folds": 3, "panel_sizes": [5], "permutations": 2},
    )
    baseline_directory, interrupted_directory = tmp_path / "calm", tmp_path / "disturbed"
    run_with_config(
        baseline_directory,
        make_config(study, tmp_path, evaluation=fast_settings),
        "results/s/performance.tsv",
        "results/s/splits.tsv",
        "results/s/gene_meta_analysis.tsv",
        "results/s/models/da_dsl_l2.npz",
        cores=1,
    )

    config = make_config(study, tmp_path, evaluation=fast_settings | {"jobs": 2})
    run_with_config(interrupted_directory, config, "--dry-run")
    for log_pattern in ("logs/load_cohort/s/*", "logs/fit_splits/s/*/*"):
        kill_process_tree(start_run(interrupted_directory, log_pattern))
        assert any(interrupted_directory.glob(".snakemake/locks/*"))
    run_with_config(interrupted_directory, config)
    assert len(read_result_files(baseline_directory)) == 19 and read_result_files(
        interrupted_directory
    ) == read_result_files(baseline_directory)


@pytest.mark.parametrize("defect", ["label", "one class", "no common genes", "truncated"])
def test_invalid_input_prints_one_message_and_no_traceback(tmp_path, defect):
    study = make_synthetic_study((12, 12), genes=20)
    labels = {"label": ["a", "b"] * 11 + ["a", "bee"], "one class": ["a", "b"] * 6 + ["a"] * 12}
    config = make_config(
        replace_sample_columns(study, label=labels.get(defect, study.samples["label"])), tmp_path
    )
    expression_path = tmp_path / "C1.tsv"
    if defect == "no common genes":
        expression_path.write_text(expression_path.read_text().replace("\nG", "\nENSG0000000"))
    if defect == "truncated":
        expression_path.write_bytes(gzip.compress(expression_path.read_bytes())[:-40])
    expected_message = {
        "label": "match no class: 'bee'",
        "one class": "'C1' has no 'b'",
        "no common genes": "no genes in common",
        "truncated": "C1.tsv is truncated",
    }[defect]
    output = run_with_config(tmp_path / "run", config, "results/s/splits.tsv", expect=1)
    assert (
        output.count(expected_message) == 1
        and "Traceback" not in output
        and not read_result_files(tmp_path / "run")
    )


def test_arthritis_study_runs_from_mirror(tmp_path, real_data):
    config = read_yaml(ROOT / "config/arthritis.yaml") | {
        "mirror": [str(real_data / "mirror")],
        "offline": True,
    }
    run_with_config(tmp_path, config, "results/arthritis/performance.tsv")
    pooled = read_tsv_table(tmp_path / "results/arthritis/performance.tsv").query(
        "cohort == 'all' and evaluation != 'training'"
    )
    assert set(pooled["n"]) == {43} and pooled["auc"].min() > 0.85


def test_rna_seq_series_runs_by_accession_from_mirror_and_server(tmp_path, real_data):
    mirror_directory, server_root = real_data / "rna_seq", tmp_path / "site"
    for directory, name in {
        "series/GSE52nnn/GSE52778/matrix": "GSE52778_series_matrix.txt.gz",
        "rnaseq_counts/GSE52nnn": "GSE52778_raw_counts_GRCh38.p13_NCBI.tsv.gz",
    }.items():
        (server_root / directory).mkdir(parents=True)
        (server_root / directory / name).symlink_to(mirror_directory / name)
    labels = {"none": "Untreated", "steroid": "Dexamethasone"}
    cohort = {"geo": "GSE52778", "label_field": "treatment", "labels": labels, "exclude": "Alb*"}
    study = {
        "name": "s",
        "classes": [*labels],
        "evaluation": {"folds": 4},
        "cohorts": [cohort | {"patient_field": "cell line"}],
    }
    run_with_config(
        tmp_path / "mirror", {"mirror": str(mirror_directory), "offline": True, "studies": [study]}
    )
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=server_root)
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        config = {"geo_url": f"http://127.0.0.1:{server.server_port}", "studies": [study]}
        environment = os.environ | {"no_proxy": "*"}
        run_with_config(tmp_path / "server", config, env=environment)
        assert "Nothing to be done" in run_with_config(tmp_path / "server", config, env=environment)
        server.shutdown()
    signature, server_signature = (
        read_tsv_table(tmp_path / source / "results/s/signature.tsv")
        for source in ("mirror", "server")
    )
    assert signature.equals(server_signature)
    held_out = read_tsv_table(tmp_path / "server/results/s/performance.tsv").query(
        "evaluation == 'cv'"
    )
    assert set(held_out["n"]) == {8} and held_out["auc"].min() > 0.95
    # Genes known to be upregulated by glucocorticoids.
    assert {"FKBP5", "DUSP1", "KLF15", "PER1", "TSC22D3"} & set(signature["gene"])


@pytest.mark.parametrize(
    ("study", "min_auc"),
    [(real_studies.make_colorectal_config, 0.96), (real_studies.make_bladder_config, 0.88)],
)
def test_signatures_generalise_to_held_out_development_cohorts(real_data, study, min_auc):
    performance = run_study_evaluation(
        real_studies.load_study(real_data, study(real_data)), {"scheme": "none"}
    ).performance
    assert (
        performance.query("evaluation == 'leave_one_cohort_out' and cohort != 'all'")["auc"].mean()
        >= min_auc
    )


@pytest.mark.parametrize("outcome_type", OUTCOMES)
def test_each_outcome_is_learnt_and_scores_at_chance_when_permuted(tmp_path, outcome_type):
    study = make_synthetic_study((45, 45), genes=210, effect=2, classes=OUTCOMES[outcome_type])
    evaluation = {"folds": 3, "panel_sizes": [5], "permutations": 8}
    fast_settings = {"lambda1_count": 8, "tuning_folds": 3, "views": ["zscore", "combat"]}
    config = make_config(study, tmp_path, evaluation=evaluation, **fast_settings)
    run_with_config(
        tmp_path, config, "results/s/permutations.tsv", "results/s/models/da_dsl_l2.npz"
    )
    results, outcome = tmp_path / "results/s", study.outcome
    permutation_test = (
        read_tsv_table(results / "permutations.tsv").set_index("metric").loc[outcome.primary_metric]
    )
    assert permutation_test["observed"] > 0.65 and permutation_test["p"] == pytest.approx(
        1 / 9, abs=1e-5
    )
    assert permutation_test["permuted_mean"] == pytest.approx(
        outcome.chance, abs=0.12 * (1 - outcome.chance)
    )
    predictions = predict(results / "models/da_dsl_l2.npz", tmp_path / "C0.tsv")
    assert list(predictions) == list(read_tsv_table(results / "predictions.tsv"))[3:]
