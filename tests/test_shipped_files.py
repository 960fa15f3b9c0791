import re

import pytest
import yaml

from sigmeta.config.cohort import CohortConfig
from sigmeta.config.follow_up import Alterations, FollowUp, Subgroup
from sigmeta.config.load import Config, read_yaml
from sigmeta.config.methods import METHODS, MethodConfig
from sigmeta.config.simulation import Simulation
from sigmeta.config.study import Evaluation, StudyConfig
from sigmeta.utils.install import ROOT
from tests.geo_files import load_cohort_entry


def test_conda_environment_has_pinned_versions():
    pinned = (ROOT / "envs/requirements.txt").read_text().split()
    assert set(
        yaml.safe_load((ROOT / "envs/sigmeta.yaml").read_text())["dependencies"][-1]["pip"]
    ) < set(pinned)


@pytest.mark.parametrize(
    "section",
    [
        Config,
        StudyConfig,
        Evaluation,
        MethodConfig,
        CohortConfig,
        FollowUp,
        Alterations,
        Subgroup,
        Simulation,
    ],
)
def test_every_key_and_method_is_documented(section):
    text = (ROOT / "config/README.md").read_text() + (ROOT / "docs/inputs.md").read_text()
    assert {*section.model_fields, *METHODS} - set(re.findall(r"`(\w+)`", text)) == set()


def test_paper_config_pairs_the_samples_of_gse110223(real_data):
    studies = {study["name"]: study for study in read_yaml(ROOT / "config/paper.yaml")["studies"]}
    entry = studies["colorectal"]["cohorts"][0]
    assert entry.pop("name") == entry.pop("geo") == "GSE110223"
    expression = "GSE110225-GPL96_series_matrix.txt.gz"
    [cohort] = load_cohort_entry(real_data / "mirror", "none", expression=expression, **entry)
    labels_by_patient = cohort.samples.groupby("patient")["label"].agg(sorted)
    assert list(labels_by_patient) == [["normal", "tumour"]] * 13
