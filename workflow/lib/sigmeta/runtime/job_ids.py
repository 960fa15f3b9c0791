"""Extracting a job ID from a scheduler's output. Run as a script by the wrapped submit command."""

import re
import sys
from pathlib import Path

ID_SUFFIX = ".id"
_JOB_ID = re.compile(
    r"^(?:Job <(\d+)> is submitted"  # LSF
    r"|Your job (\d+) .* has been submitted"  # Grid Engine
    r"|Submitted batch job (\d+)"  # Slurm
    r"|(\d+)(?:;\S+)?\s*$"  # sbatch --parsable, which may add the cluster
    r"|(\d+\.\S+)\s*$)",  # PBS
    re.MULTILINE,
)


def parse_job_id(submit_output: str) -> str:
    """Return the job ID in `submit_output`, or its first line if the format is unknown."""
    if match := _JOB_ID.search(submit_output):
        return next(filter(None, match.groups()))
    return submit_output.partition("\n")[0].strip()


if __name__ == "__main__":
    job_id = parse_job_id(sys.stdin.read())
    Path(sys.argv[1] + ID_SUFFIX).write_text(job_id)  # beside the job script
    print(job_id)
