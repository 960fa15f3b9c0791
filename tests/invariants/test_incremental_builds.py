"""After any edit, deletion, copy or kill, a rerun equals a clean run, and the next does nothing."""

import os
import random
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.factories import OUTCOMES, get_study_classes, make_synthetic_study, write_cohorts
from tests.workflow.cli_helpers import COMMAND, kill_process_tree, run_sigmeta

STEP_COUNT = 3
OLD_TIMESTAMPS = (1e9, 1e9)
USER_FILES = ("notes.txt", "models/mine.npz", "figures/mine.png")


@dataclass
class Workspace:
    directory: Path
    study: dict
    rng: random.Random

    @property
    def results(self):
        return self.directory / "results" / self.study["name"]

    @property
    def snapshot(self):
        return self.directory.with_name("snapshot")

    def write_config(self):
        path = self.directory / "config.yaml"
        path.write_text(yaml.safe_dump({"offline": True, "studies": [self.study]}))
        os.utime(path, OLD_TIMESTAMPS)

    def choose_result(self):
        return self.results / self.rng.choice(sorted(read_results(self.results)))


def read_results(directory):
    """Return the content of each published file that is not the user's, by relative path."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {
        str(path): (directory / path).read_bytes()
        for path in paths
        if path.parts[0] not in ("work", "set_aside", "_written")
        and str(path) not in USER_FILES
        and not any(part.startswith(".") for part in path.parts)
    }


def swap_fold_count(workspace):
    workspace.study["evaluation"]["folds"] = 5 - workspace.study["evaluation"]["folds"]
    workspace.write_config()


def swap_method_list(workspace):
    methods = workspace.study["methods"]
    workspace.study["methods"] = ["m_lasso"] if len(methods) > 1 else ["m_lasso", "da_dsl_l2"]
    workspace.write_config()


def reduce_gene_limit(workspace):
    workspace.study["max_genes"] -= 3
    workspace.write_config()


def truncate_input_with_old_timestamp(workspace):
    path = workspace.directory / workspace.rng.choice(["C0_samples.tsv", "C1.tsv"])
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    os.utime(path, OLD_TIMESTAMPS)


def replace_result_content(workspace):
    workspace.choose_result().write_text("edited")


def delete_result(workspace):
    workspace.choose_result().unlink()


def delete_work_files(workspace):
    paths = sorted(filter(Path.is_file, workspace.results.glob("work/**/*")))
    for path in workspace.rng.sample(paths, len(paths) // 4):
        path.unlink()


def delete_metadata(workspace):
    shutil.rmtree(workspace.directory / ".snakemake", ignore_errors=True)


def copy_with_random_timestamps(workspace):
    copy = workspace.directory.with_name(f"{workspace.directory.name}_copy")
    shutil.copytree(workspace.directory, copy, ignore=shutil.ignore_patterns(".*"))
    for path in sorted(copy.rglob("*")):
        os.utime(path, (workspace.rng.uniform(1e9, 1.5e9),) * 2)
    workspace.directory = copy


def rename_study(workspace):
    workspace.results.rename(f"{workspace.results}_renamed")
    workspace.study["name"] += "_renamed"
    workspace.write_config()


def restore_first_results(workspace):
    shutil.rmtree(workspace.results)
    shutil.copytree(workspace.snapshot, workspace.results, copy_function=shutil.copyfile)


def terminate_run_at_random_step(workspace):
    """Edit the config, and stop the run at a random step with SIGKILL or SIGTERM."""
    reduce_gene_limit(workspace)
    step = workspace.rng.choice(["Fit the signature", "Compare the methods", "Write the report"])
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*COMMAND, "run", "--cores", "2"],
        cwd=workspace.directory,
        start_new_session=True,
        **options,
    ) as process:
        assert any(line.startswith(step) for line in process.stderr)
        assert not (workspace.results / "report.html").exists()
        if workspace.rng.random() < 0.5:
            kill_process_tree(process)
        else:
            process.send_signal(signal.SIGTERM)
            try:
                process.communicate(timeout=300)
            except subprocess.TimeoutExpired:
                kill_process_tree(process)
                raise


EDITS = [swap_fold_count, swap_method_list, truncate_input_with_old_timestamp]
DISRUPTIONS = [
    *(replace_result_content, delete_result, delete_work_files, delete_metadata),
    *(
        copy_with_random_timestamps,
        rename_study,
        restore_first_results,
        terminate_run_at_random_step,
    ),
]


def run_clean_copy(workspace, directory):
    directory.mkdir()
    for path in filter(Path.is_file, workspace.directory.iterdir()):
        shutil.copy(path, directory)
    run_sigmeta(directory, "run", "--cores", 1)
    return read_results(directory / "results" / workspace.study["name"])


def make_workspace(directory, outcome, rng):
    directory.mkdir()
    study = make_synthetic_study((27, 27), genes=40, effect=1.5, classes=OUTCOMES[outcome])
    cohorts = [
        entry | {key: Path(entry[key]).name for key in ("expression", "samples")}
        for entry in write_cohorts(study, directory)
    ]
    settings = {
        "name": "s",
        "classes": get_study_classes(study),
        "cohorts": cohorts,
        "methods": rng.choice([["m_lasso"], ["m_lasso", "da_dsl_l2"]]),
        "max_genes": 20,
        "lambda1_count": 6,
        "tuning_folds": 2,
        "evaluation": {"folds": 2, "leave_one_cohort_out": False, "panel_sizes": []},
    }
    workspace = Workspace(directory, settings, rng)
    workspace.write_config()
    return workspace


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_rerun_equals_clean_run_after_random_mutations(tmp_path, outcome):
    """Set SIGMETA_TEST_SEED for other sequences."""
    rng = random.Random(outcome + os.environ.get("SIGMETA_TEST_SEED", ""))
    workspace = make_workspace(tmp_path / "study", outcome, rng)
    run_sigmeta(workspace.directory, "run")
    for name in USER_FILES:
        (workspace.results / name).write_text("mine")
    shutil.copytree(workspace.results, workspace.snapshot)

    disruptions = rng.sample(DISRUPTIONS, len(DISRUPTIONS))
    for step in range(STEP_COUNT):
        mutations = disruptions[step::STEP_COUNT] + rng.sample(EDITS, int(step < STEP_COUNT - 1))
        rng.shuffle(mutations)
        for mutate in mutations:
            mutate(workspace)
        run_sigmeta(workspace.directory, "run")
        actual = read_results(workspace.results)
        expected = run_clean_copy(workspace, tmp_path / f"clean{step}")
        different = {name for name in actual | expected if actual.get(name) != expected.get(name)}
        assert not different, [mutate.__name__ for mutate in mutations]
        assert "Nothing to be done" in run_sigmeta(workspace.directory, "run")
        assert read_results(workspace.results) == actual
        assert {(workspace.results / name).read_text() for name in USER_FILES} == {"mine"}
