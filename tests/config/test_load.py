import pytest

from sigmeta.config.load import load_config
from sigmeta.runtime.plan import Plan
from sigmeta.utils.errors import InputError
from sigmeta.utils.install import ROOT

STUDY = """\
studies:
  - name: s
    classes: [no, yes]
    cohorts:
      - {name: 007, geo: GSE1, labels: {no: [off, 0], yes: [1.10]}}
"""


def load_config_text(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    return load_config([tmp_path / "c.yaml"])


@pytest.mark.parametrize(
    "text",
    [STUDY, "\ufeff" + STUDY, STUDY.replace("\n", "\r\n"), STUDY + "    methods:\nmirror:\n"],
)
def test_identifiers_are_preserved_verbatim(tmp_path, text):
    (study,) = load_config_text(tmp_path, text).studies
    assert study.cohorts[0].name == "007" and study.cohorts[0].labels == {
        "no": ["off", "0"],
        "yes": ["1.10"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY + "sede: 2", "unknown key 'sede'. Did you mean 'seed'"),
        (
            STUDY.replace("geo:", "goe:"),
            "studies > s > cohorts > 007: unknown key 'goe'. Did you mean 'geo'",
        ),
        (STUDY + "    methods: [da_dsl]", "unknown method 'da_dsl'. Did you mean 'da_dsl_l2'"),
        (
            STUDY + "    methods: [{name: m_lasso, lambda2: 1}]",
            "'m_lasso' has no setting 'lambda2'",
        ),
        (STUDY + "    methods: [dsl, dsl]", "Give each a `label`"),
        (STUDY + "    evaluation: {folds: five}", "evaluation > folds: .*'five'"),
        (STUDY + "    classes: [a, b]", "'classes' is repeated"),
        (STUDY + "    views: [*x]", "not valid YAML"),
        (STUDY.replace("name: s", "name: ../s"), "cannot name a file"),
        (
            STUDY.replace("yes]", "yes, maybe]") + "    methods: hlr",
            "'hlr' cannot take several.*alp_nsc",
        ),
        (STUDY.replace("[no, yes]", "[no, ja]"), "unknown class 'yes'"),
        (STUDY.replace("    classes: [no, yes]\n", ""), "has no outcome"),
        (
            "studies: [{name: s, methods: hlr, cohorts: [{name: c, geo: GSE1, time_field: t, "
            "event_field: e}]}]",
            "'hlr' cannot take survival",
        ),
        (STUDY.replace("geo: GSE1", "dataset: golb"), "Did you mean 'golub'"),
        (STUDY.replace("geo: GSE1", "expression: lost.tsv"), "lost.tsv does not exist"),
        (STUDY + "    gene_sets: [halmark]", "Did you mean 'hallmark'"),
        ("seed: 1", "nothing to do"),
        ("", "holds no settings"),
    ],
)
def test_validation_error_reports_location(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        Plan(load_config_text(tmp_path, text))


@pytest.mark.parametrize("name", ["config", "arthritis", "template", "paper"])
def test_shipped_configs_load_from_any_directory(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = Plan(load_config([ROOT / f"config/{name}.yaml"]))
    assert plan.studies and len(plan.skip_messages) == (name == "paper")
