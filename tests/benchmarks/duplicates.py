"""Benchmark samples that are linked as duplicates although their sheets list different patients.

    python -m tests.benchmarks.duplicates

It needs SIGMETA_TEST_DATA. Each task is assembled as a study, and a sample counts once.
"""

import os
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from tests.real_studies import load_study, make_benchmark_config, read_benchmark_tasks


def list_linked_pairs(study):
    """Yield each undeclared pair's IDs, outcomes and correlation after centring by cohort."""
    samples = study.samples
    values = pd.DataFrame(study.X)
    centred = (values - values.groupby(study.cohorts).transform("mean")).fillna(0).to_numpy()
    for rows in samples.groupby("patient").indices.values():
        for pair in map(list, combinations(rows, 2)):
            if samples["declared_patient"][pair].nunique() > 1:
                yield {
                    "samples": tuple(samples["cohort"][pair] + "/" + samples["sample"][pair]),
                    "outcomes": samples.loc[pair, study.outcome.truth_columns]
                    .to_numpy()
                    .ravel()
                    .tolist(),
                    "correlation": np.corrcoef(centred[pair])[0, 1].round(2),
                }


def print_linked_pairs(data_directory):
    sample_ids, pairs = set(), []
    for task in read_benchmark_tasks(data_directory)["task"].unique():
        study = load_study(data_directory, make_benchmark_config(data_directory, task))
        sample_ids |= set(study.samples["cohort"] + "/" + study.samples["sample"])
        pairs += [{"task": task, **pair} for pair in list_linked_pairs(study)]
    linked_count = len({sample for pair in pairs for sample in pair["samples"]})
    print(pd.DataFrame(pairs).to_string(index=False))
    print(f"{linked_count} of {len(sample_ids)} samples ({linked_count / len(sample_ids):.2%})")


if __name__ == "__main__":
    print_linked_pairs(Path(os.environ["SIGMETA_TEST_DATA"]))
