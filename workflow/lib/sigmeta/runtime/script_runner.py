"""The body of a rule: running its script in a process of its own."""

import pickle
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import NamedTemporaryFile
from types import SimpleNamespace
from typing import Any

from snakemake.shell import shell

from sigmeta.runtime.digests import compute_job_digest, hash_files, remove_superseded_outputs
from sigmeta.runtime.fork_server import run_forked_job
from sigmeta.runtime.hooks import Run
from sigmeta.runtime.job import Job, collect_errors, record_error
from sigmeta.runtime.paths import get_study_directory
from sigmeta.runtime.publishing import invalidate_report

# A conda environment has the libraries, and takes sigmeta itself from the caller's `sys.path`.
_BOOTSTRAP_CODE = (
    "import pickle, sys; sys.path += sys.argv[2:]; "
    "from sigmeta.runtime.job import execute_job; "
    "execute_job(pickle.load(open(sys.argv[1], 'rb')))"
)
_DEPLOYMENT_KEYS = ("conda_env", "container_img", "env_modules")
# The variables of a `run:` block that `shell` reads when it is called directly from one.
_SHELL_KEYS = (
    *_DEPLOYMENT_KEYS,
    *("conda_base_path", "singularity_args", "runtime_paths", "threads", "resources"),
)


class JobError(Exception):
    """A job failed."""


class ScriptRunner:
    """Runs the rules' scripts. `rules` is the Snakefile's object of that name."""

    def __init__(self, rules: Any, run: Run) -> None:
        self._rules, self._run = rules, run

    def run_script(self, name: str, context: Mapping[str, Any], is_source: bool = False) -> None:
        """Run scripts/`name`.py. `context` is `locals()` of the `run:` block.

        `is_source` marks a job that may run because a file changed whose content is in no path,
        such as a download. The study's report is out of date from then on.
        """
        job = _make_job(name, context)
        if is_source:
            invalidate_report(get_study_directory(job.wildcards.study))
        self._run.markers.update_markers(getattr(job.input, "markers", []))
        if self._run.runs_jobs and not any(context[key] for key in _DEPLOYMENT_KEYS):
            exit_code = run_forked_job(job, context["resources"].tmpdir)
        else:
            exit_code = _run_in_new_interpreter(job, context)
        if not exit_code and self._has_changed_inputs(job):
            record_error(job, "The config or an input file changed during the run. Run it again.")
            exit_code = 1
        if exit_code:
            # `onerror` prints the messages, but Snakemake calls no hook of a module.
            messages = collect_errors() if self._run.plan.is_module else []
            raise JobError("\n".join([f"{name} exited with status {exit_code}.", *messages]))
        if hasattr(job.wildcards, "digest"):
            remove_superseded_outputs(Path(job.log).parent)

    def _has_changed_inputs(self, job: Job) -> bool:
        """Whether the job's outputs would not be what the digest in their path stands for."""
        wildcards = dict(vars(job.wildcards))
        if not (digest := wildcards.pop("digest", None)):
            return False
        file_digests = getattr(job.params, "file_digests", {})
        return (
            digest != compute_job_digest(getattr(self._rules, job.script), **wildcards)
            or hash_files(file_digests) != file_digests
        )


def _make_job(script: str, context: Mapping[str, Any]) -> Job:
    def convert_paths(files: Any) -> SimpleNamespace:
        return SimpleNamespace(
            (name, list(map(str, value)) if isinstance(value, list) else str(value))
            for name, value in files.items()
        )

    return Job(
        script,
        input=convert_paths(context["input"]),
        output=convert_paths(context["output"]),
        params=SimpleNamespace(context["params"].items()),
        wildcards=SimpleNamespace(context["wildcards"].items()),
        threads=context["threads"],
        log=str(context["log"][0]),
    )


def _run_in_new_interpreter(job: Job, context: Mapping[str, Any]) -> int:
    """Return the exit code. Snakemake's `shell` activates the job's software environment."""
    python = "python" if context["conda_env"] or context["container_img"] else sys.executable
    with NamedTemporaryFile(prefix=".job-", dir=Path(job.log).parent) as file:
        pickle.dump(job, file)
        file.flush()
        command = shlex.join(
            [python, "-P", "-c", _BOOTSTRAP_CODE, file.name, *filter(None, sys.path)]
        )
        try:
            shell("{command}", command=command, **{key: context[key] for key in _SHELL_KEYS})
        except CalledProcessError as error:
            return error.returncode
    return 0
