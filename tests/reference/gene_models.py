"""Synthetic cohorts, and what limma and survival give for them, in gene_models.json.

`python -m tests.reference.gene_models` rewrites that file by running gene_models.R.
"""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

_RESULTS_PATH = Path(__file__).with_suffix(".json")


def load_gene_model_result(name):
    """Return the stored columns of the model `name`, indexed by gene."""
    return pd.DataFrame(json.loads(_RESULTS_PATH.read_text())[name], make_cohort()[0].columns)


def make_cohort():
    """Return (24, 60) values, of which the last 20 genes have NaN, and the sample sheet."""
    rng = np.random.RandomState(0)  # its stream is fixed across NumPy releases
    sheet = pd.DataFrame({"label": np.arange(24) % 2, "patient": np.arange(24) // 2})
    sheet["age"] = np.round(rng.normal(55, 8, 24) + 5 * sheet["label"])
    sheet["site"] = rng.choice(["x", "y", "z"], 24)
    sheet["time"] = np.ceil(rng.exponential(6, 24))
    sheet["event"] = (rng.random_sample(24) < 0.8) * 1
    sheet["value"] = np.round(rng.normal(size=24) + sheet["label"], 2)
    deviations = np.sqrt(0.5 / rng.chisquare(5, 60))
    X = 8 + deviations * (rng.normal(size=(24, 60)) + rng.normal(size=(12, 60))[sheet["patient"]])
    X += np.outer(sheet["label"], rng.normal(size=60) * (np.arange(60) % 4 == 0))
    X[6:, 40:][rng.random_sample((18, 20)) < 0.15] = np.nan
    return pd.DataFrame(X, columns=[f"G{index:02}" for index in range(60)]), sheet


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        for name, table in zip(["values", "sheet"], make_cohort(), strict=True):
            table.to_csv(Path(directory, f"{name}.csv"), index=False)
        script = Path(__file__).resolve().with_suffix(".R")
        subprocess.run(["Rscript", script], cwd=directory, check=True)
        lines = [
            f'"{path.stem}": {json.dumps(pd.read_csv(path).to_dict("list"))}'
            for path in sorted(Path(directory).glob("*.out"))
        ]
    _RESULTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
