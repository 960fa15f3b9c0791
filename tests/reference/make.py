"""Rewrites results.json. It needs SIGMETA_TEST_DATA, and R with the packages in README.md.

python -m tests.reference.make PYTHON_WITH_LIFELINES_AND_SKSURV
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.real_studies import load_beer_groups, load_classic_dataset
from tests.reference import inputs

LIFELINES = """
import sys, numpy as np
from lifelines import KaplanMeierFitter, statistics, utils
(time, event), risk = np.loadtxt("followed.txt").T, np.loadtxt("X.txt")[:, 0].round(1)
high = risk > np.median(risk)
test = statistics.logrank_test(time[high], time[~high], event[high], event[~high])
np.savetxt("lifelines.out", [utils.concordance_index(time, -risk, event), test.test_statistic])
np.savetxt("kaplan_meier.out", KaplanMeierFitter().fit(time, event).survival_function_)
from sksurv import metrics, util
records = util.Surv.from_arrays(event == 1, time)
np.savetxt("dynamic_auc.out", metrics.cumulative_dynamic_auc(records, records, risk, [1, 4, 9])[0])
"""

if __name__ == "__main__":
    script_directory, data_directory = (
        Path(__file__).parent.resolve(),
        Path(os.environ["SIGMETA_TEST_DATA"]),
    )
    tables = {
        "lambda": inputs.LAMBDAS,
        "kind": inputs.make_multiclass_labels(),
        "effects": inputs.EFFECTS,
        "cox_patients": inputs.make_cox_data(),
    }
    for names, values in (
        ("batches batch", inputs.make_batch_data()),
        ("X block class number followed", inputs.make_regression_data()),
        ("classes classes_y", inputs.make_classification_data()),
        ("golub golub_y", load_classic_dataset(data_directory, "golub")),
        ("khan khan_y", load_classic_dataset(data_directory, "khan")),
        ("beer_high beer_followed", load_beer_groups(data_directory)),
    ):
        tables |= zip(names.split(), values, strict=True)
    with TemporaryDirectory() as directory:
        for name, table in tables.items():
            np.savetxt(f"{directory}/{name}.txt", table)
        subprocess.run(
            ["Rscript", script_directory / "make.R", directory, script_directory], check=True
        )
        subprocess.run([sys.argv[1], "-c", LIFELINES], cwd=directory, check=True)
        results = {
            path.stem: np.loadtxt(path).tolist() for path in sorted(Path(directory).glob("*.out"))
        }
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in results.items()]
    (script_directory / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
