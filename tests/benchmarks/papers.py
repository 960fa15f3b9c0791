"""The papers' tables and figures, with stand-ins for the GEO series that the test data lack.

python -m tests.benchmarks.papers DIRECTORY [SNAKEMAKE'S OPTIONS]
"""

import os
import sys
from pathlib import Path

from tests.real_studies import make_surrogate_config
from tests.workflow.cli_helpers import run_with_config

if __name__ == "__main__":
    config = make_surrogate_config(Path(os.environ["SIGMETA_TEST_DATA"]).resolve())
    config["simulation"]["replicates"] = 200
    print(run_with_config(Path(sys.argv[1]), config, *sys.argv[2:] or ["papers"]))
