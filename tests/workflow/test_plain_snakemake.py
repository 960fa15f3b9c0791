"""The workflow under `snakemake` itself, alone and as a module."""

import os
import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import yaml

from sigmeta import ZScore, load_model
from sigmeta.runtime.invocation import is_read_only_invocation
from sigmeta.utils.install import PACKAGE, ROOT, compute_code_digest
from tests.factories import (
    get_study_classes,
    make_expression_frame,
    make_synthetic_study,
    write_cohorts,
)
from tests.workflow.cli_helpers import read_tsv_table, run_snakemake

STUDY = make_synthetic_study((24, 24), genes=60, effect=2)
PARENT_SNAKEFILE = """
from sigmeta.runtime import SNAKEFILE

configfile: "parent.yaml"

rule make_sheet:
    input: "C1_samples.tsv"
    output: "made/sheet.tsv"
    shell: "cp {input} {output}"

module signatures:
    snakefile: SNAKEFILE
    config: config["sigmeta"]

use rule * from signatures as sigmeta_*

rule all:
    default_target: True
    input: "results/s/splits.tsv"
"""


def make_config(directory, **settings):
    study = {
        "name": "s",
        "classes": get_study_classes(STUDY),
        "cohorts": write_cohorts(STUDY, directory),
    }
    evaluation = {"scheme": "none", "leave_one_cohort_out": False}
    return {"offline": True, "studies": [study | {"evaluation": evaluation} | settings]}


def test_plain_run_in_a_clone_takes_its_config_and_default_profile(tmp_path):
    for name in ("workflow", "config", "envs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("lib"))
    for name in ("Snakefile", "profiles"):
        shutil.copy(ROOT / name, tmp_path, follow_symlinks=False)
    config = tmp_path / "config/config.yaml"
    config.write_text(config.read_text().replace("name: example", "name: edited"))
    output = run_snakemake(tmp_path, "--dry-run")
    assert "profiles/default" in output and "results/edited/report.html" in output


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        *((arguments, True) for arguments in ("-n", "-pn", "-c1 --dag", "--report a.html", "-S")),
        *((arguments, False) for arguments in ("-call", "-jall", "--nolock", "-p", "-c2 -F")),
        ("--report a.html --report-after-run", False),
    ],
)
def test_read_only_invocations_are_recognised(arguments, expected):
    assert is_read_only_invocation(arguments.split()) == expected


def test_recompiling_kernels_does_not_hide_missing_results(tmp_path):
    """An upgrade of sigmeta reruns `compile_kernels`, as --forcerun does here."""
    (tmp_path / "results").mkdir()
    (tmp_path / "results/.kernels").touch()
    options = "-s", ROOT / "Snakefile", "--dry-run", "--forcerun", "compile_kernels"
    assert "rule publish_report" in run_snakemake(tmp_path, *options)


def test_plain_run_prints_each_line_once_and_fits_to_the_published_views(tmp_path):
    config = make_config(tmp_path, alignment="centre", views=["zscore", "combat"])
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(config))
    output = run_snakemake(tmp_path, "-s", ROOT / "Snakefile", "--configfile", "study.yaml")
    counts = Counter(line for line in output.splitlines() if "jobid:" in line.lower())
    assert len(counts) > 20 and max(counts.values()) == 1 and "Warning" not in output

    merged = tmp_path / "results/s/merged"
    names = {"log2.parquet", "zscore.parquet", "combat.parquet", "samples.tsv"}
    assert {path.name for path in merged.iterdir()} == names
    sheet = read_tsv_table(merged / "samples.tsv")
    log2, view = (
        pd.read_parquet(merged / f"{name}.parquet").set_index("gene")[sheet["id"]].T
        for name in ("log2", "zscore")
    )
    assert list(sheet["label"]) == list(STUDY.samples["label"])
    np.testing.assert_allclose(log2, make_expression_frame(STUDY))
    expected = ZScore().fit_transform(log2, cohorts=sheet["cohort"])
    np.testing.assert_allclose(view, expected / expected.std(), atol=1e-5)
    assert list(load_model(tmp_path / "results/s/models/da_dsl_l2.npz").genes) == list(view)
    fit_inputs = output.split("rule fit_final:\n")[1].splitlines()[0]
    assert "zscore.parquet" in fit_inputs and "combat.parquet" in fit_inputs


def test_module_takes_its_config_and_a_file_from_the_parents_rule(tmp_path):
    config = make_config(tmp_path)
    config["studies"][0]["cohorts"][1]["samples"] = "made/sheet.tsv"
    (tmp_path / "parent.yaml").write_text(yaml.safe_dump({"sigmeta": config, "other": 1}))
    (tmp_path / "Snakefile").write_text(PARENT_SNAKEFILE)
    splits, options = tmp_path / "results/s/splits.tsv", ["--force-use-threads"]
    run_snakemake(tmp_path, "--until", "sigmeta_load_cohort")
    assert "sigmeta_load_cohort" not in run_snakemake(tmp_path, *options)
    assert len(read_tsv_table(splits)) == 48
    assert "Nothing to be done" in run_snakemake(tmp_path)

    source = tmp_path / "C1_samples.tsv"
    source.write_text(source.read_text().replace("\nS30\t", "\nabsent\t"))
    run_snakemake(tmp_path, *options)
    assert len(read_tsv_table(splits)) == 47

    sheet = tmp_path / "C0_samples.tsv"
    sheet.write_text(sheet.read_text().replace("\nS3\t", "\nabsent\t"))
    os.utime(sheet, (1e9, 1e9))
    run_snakemake(tmp_path, *options)
    assert len(read_tsv_table(splits)) == 46
    assert "Nothing to be done" in run_snakemake(tmp_path)

    sheet.write_text(sheet.read_text().replace("\ta\t", "\tmisspelt\t"))
    assert "match no class: 'misspelt'" in run_snakemake(tmp_path, *options, expect=1)


def test_every_package_that_computes_results_is_in_a_code_digest():
    rules = "".join(path.read_text() for path in ROOT.glob("workflow/rules/*.smk"))
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    arguments = "".join(re.findall(r"compute_code_digest\((.*?)\)", rules, re.S))
    assert packages - set(re.findall(r'"(\w+)"', arguments)) == {
        "api",
        "cli",
        "runtime",
        "exports",
        "inference",
        "utils",
    }
    with pytest.raises(ValueError, match="no package 'absent'"):
        compute_code_digest("absent")
