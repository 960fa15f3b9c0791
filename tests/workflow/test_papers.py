import re
import shlex
from dataclasses import replace

import pandas as pd
import pytest

from sigmeta.config.load import read_yaml
from sigmeta.config.papers import PAPER_ARTIFACTS, is_figure
from sigmeta.utils.install import ROOT
from tests.factories import make_synthetic_study, write_cbioportal, write_cohorts
from tests.workflow.cli_helpers import read_tsv_table, run_sigmeta, run_with_config

PAPER_CONFIG = ROOT / "config/paper.yaml"


def get_artifact_paths(paper):
    return {
        artifact: f"results/papers/{paper}/{artifact}.{'png' if is_figure(artifact) else 'tsv'}"
        for artifact in PAPER_ARTIFACTS[paper]
    }


def test_dry_run_plans_every_artifact_with_data(tmp_path):
    plan = run_sigmeta(
        tmp_path, "run", "--dry-run", "--configfile", PAPER_CONFIG, "--config", "offline=true"
    )
    missing = [
        artifact
        for paper in PAPER_ARTIFACTS
        for artifact, path in get_artifact_paths(paper).items()
        if path not in plan
    ]
    assert missing == ["table2", "comparison_follicular"] and "Skipping study 'follicular'" in plan
    simulation_plan = run_sigmeta(
        tmp_path, "run", "simulation", "--dry-run", "--configfile", PAPER_CONFIG
    )
    assert "simulate_block" in simulation_plan and "load_cohort" not in simulation_plan


def plan_documented_command(directory, keyword, replacement=None):
    """Return the dry run of the command in docs/papers.md that contains `keyword`."""
    commands = re.findall(r"^sigmeta (run [^#\n]*)", (ROOT / "docs/papers.md").read_text(), re.M)
    [command] = [command for command in commands if keyword in command]
    (directory / "config").symlink_to(ROOT / "config")
    arguments = shlex.split(command.replace(keyword, replacement or keyword))
    return run_sigmeta(directory, *arguments, "--dry-run")


@pytest.mark.parametrize(
    ("paper", "expected_directories"),
    [
        ("rsdda", {"ethnicity"}),
        ("group_bridge", {"rosenwald", "vantveer", "lenz"}),
    ],
)
def test_documented_command_plans_one_paper_alone(tmp_path, paper, expected_directories):
    plan = plan_documented_command(tmp_path, "papers=rsdda", f"papers={paper}")
    assert set(re.findall(r"results/papers/(\w+)/index.html", plan)) == {paper}
    assert set(re.findall(r"results/(\w+)/work/", plan)) == expected_directories


def test_documented_small_simulation_plans_both_tables_and_no_study(tmp_path):
    plan = plan_documented_command(tmp_path, "config/simulation.yaml")
    paths = get_artifact_paths("da_dsl_l2")
    assert paths["table1"] in plan and paths["table2"] in plan and paths["table3"] not in plan
    assert set(re.findall(r"results/(\w+)/work/", plan)) == {"simulation"}
    small, complete = (
        read_yaml(path)["simulation"] for path in (ROOT / "config/simulation.yaml", PAPER_CONFIG)
    )
    assert small | {"replicates": "800"} == complete
    blocks = set(re.findall(r"simulate_block/(\d)/([\d.]+)/([\d-]+)/", plan))
    assert len(blocks) == 12 and {block for _, _, block in blocks} == {"1-3"}


def make_small_config(directory, papers):
    """Return config/paper.yaml with a small synthetic dataset for every cohort."""
    config, gene_sets_path = read_yaml(PAPER_CONFIG), directory / "sets.gmt"
    gene_sets_path.write_text(
        "".join(
            f"SET{k}\t\t" + "\t".join(f"G{10 * k + offset:04}" for offset in range(12)) + "\n"
            for k in range(4)
        )
    )

    def write_synthetic_cohorts(name, classes, sizes, **options):
        (directory / name).mkdir()
        dataset = make_synthetic_study(sizes, genes=60, effect=3, classes=tuple(classes), **options)
        groups = ["small"] * 10 + ["large"] * (sum(sizes) - 10)
        return write_cohorts(
            replace(dataset, fields=pd.DataFrame({"group": groups})), directory / name
        )

    required_studies = {
        dependency.split(".")[0]
        for paper in papers
        for dependencies in PAPER_ARTIFACTS[paper].values()
        for dependency in dependencies
    }
    studies = [study for study in config["studies"] if study["name"] in required_studies]
    for study in studies:
        name, evaluation = study["name"], study.get("evaluation", {})
        study["classes"] = study.get("classes", [])[:4]
        entries = write_synthetic_cohorts(
            name,
            study["classes"],
            {"colorectal": (40, 20), "rosenwald": (24,), "vantveer": (24,)}.get(name, (48,)),
            validation=name == "colorectal",
        )
        held_out = {"test_fraction": 0.3} if name in {"lung", "golub", "khan"} else {}
        study |= {
            "stand_in_for": "real cohorts",
            "cohorts": [entry | held_out for entry in entries],
            "gene_sets": [str(gene_sets_path)] * ("gene_sets" in study),
            "lambda1_count": 8,
            "tuning_folds": 3,
            "evaluation": {"scheme": "none"}
            if evaluation.get("scheme") == "none"
            else {"folds": 2, "panel_sizes": []},
        }
        if "follow_up" in study:
            study["follow_up"] = {
                "gene_sets": [str(gene_sets_path)],
                "alterations": {
                    "study": str(write_cbioportal(directory / "portal", ["G0000", "G0001"]))
                },
                "survival": write_synthetic_cohorts("survival", [], (40,))[0],
                "grade": write_synthetic_cohorts("grade", "xyz", (30,))[0]
                | {"levels": list("xyz")},
            }
        if "subgroup" in study:
            validation = write_synthetic_cohorts("second", study["classes"], (12,), seed=1)[0]
            study["subgroup"] = {
                "field": "group",
                "values": "small",
                "draws": 3,
                "permutations": 2,
                "validation": validation,
            }
    simulation = {
        "labels": ["literal", "centred"],
        "scenarios": 3,
        "rho": 0.6,
        "replicates": 2,
        "samples": 30,
        "genes": 210,
        "tuning_folds": 3,
        "lambda1_count": 6,
    }
    return {
        "offline": True,
        "papers": papers,
        "studies": studies,
        "centroid_runs": 1,
        "simulation": simulation,
    }


@pytest.mark.parametrize("paper", PAPER_ARTIFACTS)
def test_every_artifact_builds_from_small_datasets(tmp_path, paper):
    # These studies' reports have sections that no other has.
    studies = {"da_dsl_l2": ["lung"], "rsdda": ["ethnicity"]}.get(paper, [])
    reports = [f"results/{study}/report.html" for study in studies]
    run_with_config(tmp_path, make_small_config(tmp_path, [paper]), "papers", *reports)
    page = (tmp_path / f"results/papers/{paper}/index.html").read_text()
    assert "Not built" not in page and "Stand-in data" in page
    assert all("Stand-in data" in (tmp_path / report).read_text() for report in reports)
    for artifact, path in get_artifact_paths(paper).items():
        assert (
            (tmp_path / path).with_suffix(".pdf").exists()
            if is_figure(artifact)
            else len(read_tsv_table(tmp_path / path))
        ), artifact
    if paper == "da_dsl_l2":
        table1 = read_tsv_table(tmp_path / get_artifact_paths(paper)["table1_details"])
        published_accuracy = table1.set_index(["labels", "method"])["published_cv_accuracy"]
        assert len(table1) == 20 and published_accuracy["literal", "da_dsl_l2"] == 0.7922
        assert published_accuracy["centred"].isna().all()
