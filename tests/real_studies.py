"""Configs for the development cohorts in the directory that SIGMETA_TEST_DATA names."""

import numpy as np
import pandas as pd

from sigmeta.cohorts.load import load_cohorts
from sigmeta.config.load import Config, read_yaml
from sigmeta.evaluation.assembly import assemble_study
from sigmeta.outcomes import make_outcome
from sigmeta.sources.fetch import fetch_cohort
from sigmeta.utils.install import ROOT


def make_colorectal_config(data):
    def make_table_cohort(name, file=None, platform=None, **extra_keys):
        directory = data / "cohorts/colorectal"
        if platform:
            extra_keys["annotation"] = str(data / f"annotation/{platform}.probe_symbol.tsv.gz")
        return {
            "name": name,
            "expression": str(directory / (file or f"{name}.expr.tsv.gz")),
            "samples": str(directory / f"{name}.samples.tsv"),
            "labels": {"normal": ["0"], "tumour": ["1"]},
            **extra_keys,
        }

    series = {
        "name": "GSE33126",
        "geo": "GSE33126",
        "annotation": str(data / "annotation/GPL6947.probe_symbol.tsv.gz"),
        "label_field": "source_name",
        "labels": {"normal": ["normal"], "tumour": ["tumor"]},
        "patient_field": "patient",
    }
    cohorts = [
        series,
        make_table_cohort("GSE41328", patient_field="patient"),
        make_table_cohort(
            "GSE74602", "GSE74602_non_normalized.txt.gz", "GPL6104", patient_field="patient"
        ),
        make_table_cohort("GSE4183", platform="GPL570"),
        make_table_cohort("GSE24550.GPL5175"),
    ]
    return {"name": "colorectal", "classes": ["normal", "tumour"], "cohorts": cohorts}


def make_bladder_config(data):
    directory = data / "cohorts/bladder"
    cohorts = [
        {
            "name": name,
            "expression": str(directory / f"{name}.expr.tsv.gz"),
            "samples": str(directory / f"{name}.samples.tsv"),
            "label_field": "summarystage",
        }
        for name in ["GSE37317", "GSE89", "PMID17099711.GPL8300", "PMID17099711.GPL91"]
    ]
    return {"name": "bladder", "classes": ["superficial", "invasive"], "cohorts": cohorts}


def read_benchmark_tasks(data):
    return pd.read_csv(data / "benchmark/tasks.tsv", sep="\t", keep_default_na=False)


def make_benchmark_config(data, task):
    """One of the benchmark's tasks. Each cohort has a distinct origin, so is left out alone."""
    rows, directory = read_benchmark_tasks(data).query("task == @task"), data / "benchmark"
    outcome = {
        "survival": {"time_field": "time", "event_field": "event"},
        "continuous": {"value_field": "value"},
    }.get(rows["outcome"].iloc[0], {})
    cohorts = [
        {
            "name": row.cohort,
            "expression": str(directory / f"expression/{row.cohort}.tsv.gz"),
            "samples": str(directory / task / f"{row.cohort}.tsv"),
            "patient_field": row.patient_field or None,
            **outcome,
        }
        for row in rows.itertuples()
    ]
    classes = list(filter(None, rows["classes"].iloc[0].split(",")))
    return {"name": task, "classes": classes, "cohorts": cohorts}


def make_offline_config(data, *studies):
    return {"mirror": [str(data / "mirror")], "offline": True, "studies": list(studies)}


def make_beer_config(data):
    """A lung cohort with survival and grade."""
    directory = data / "tables/beer_lung"
    files = {
        "expression": "expression.tsv.gz",
        "samples": "samples.tsv",
        "annotation": "probes.tsv",
    }
    return {"name": "Beer", **{key: str(directory / name) for key, name in files.items()}}


def make_surrogate_config(data):
    """config/paper.yaml, with stand-ins for the GEO series that the test data lack."""
    paper = read_yaml(ROOT / "config/paper.yaml")
    studies = {study["name"]: study for study in paper["studies"]}

    cohorts = make_bladder_config(data)["cohorts"]
    studies["lung"] |= make_bladder_config(data) | {
        "name": "lung",
        "stand_in_for": "GSE12771 and GSE20189 (these are bladder cohorts)",
        "cohorts": [cohort | {"test_fraction": 0.3} for cohort in cohorts],
        "follow_up": {
            "gene_sets": ["reactome"],
            "alterations": {"cbioportal": "nsclc_ctdx_msk_2022"},
            "survival": make_beer_config(data) | {"time_field": "time", "event_field": "event"},
            "grade": make_beer_config(data)
            | {
                "label_field": "grade",
                "levels": ["Well", "Moderate", "Poor"],
                "exclude": ["well/mod."],
            },
            "stand_in_for": {
                "alterations": "TCGA lung (this is an MSK study, with a bladder signature)",
                "survival": "kmplot (this is Beer's lung cohort, with a bladder signature)",
                "grade": "Oncomine (this is Beer's lung cohort, with a bladder signature)",
            },
        },
    }
    first, second, third, *_ = make_colorectal_config(data)["cohorts"]
    studies["colorectal"] |= {
        "stand_in_for": "GSE110223, GSE110224 and GSE113513",
        "cohorts": [first, second, third | {"role": "validation"}],
    }
    tcga = {"name": "TCGA", "dataset": "tcga_breast"}
    studies["ethnicity"] |= {
        "stand_in_for": "GSE2109 and GSE5847 (this is TCGA breast)",
        "cohorts": [tcga],
        "subgroup": {
            "field": "race",
            "values": ["BLACK*"],
            "reference": ["WHITE"],
            # No second cohort of the subgroup is available, so another minority is the surrogate.
            "validation": tcga | {"where": {"race": ["ASIAN"]}},
        },
    }
    return (
        paper
        | make_offline_config(data, *studies.values())
        | {"datasets": {"tcga_breast": str(data / "tables/tcga_brca_3437")}}
    )


def read_raw_tables(data, name):
    """Samples by rows and the sample sheet, read by pandas alone."""
    values, sheet = (
        pd.read_csv(data / "tables" / name / file, sep="\t", index_col=0)
        for file in ("expression.tsv.gz", "samples.tsv")
    )
    return values.T, sheet


def load_classic_dataset(data, name):
    """The training samples of Golub or Khan, in logs, with classes as numbers."""
    values, sheet = read_raw_tables(data, name)
    values, train = (
        np.log2(values.clip(100)) if name == "golub" else values,
        sheet["split"] == "train",
    )
    return np.ascontiguousarray(values[train]), pd.factorize(sheet["label"][train], sort=True)[0]


def load_beer_groups(data):
    """Whether each patient is above the median of the first five probes, and their survival."""
    values, sheet = read_raw_tables(data, "beer_lung")
    return (values.iloc[:, :5] > values.iloc[:, :5].median()).to_numpy(float), sheet[
        ["time", "event"]
    ].to_numpy()


def load_study(data, study):
    """A study as the workflow assembles it, without Snakemake."""
    return load_study_and_cohorts(data, study)[0]


def load_study_and_cohorts(data, study, mirror="mirror"):
    config = Config(**make_offline_config(data, study) | {"mirror": [str(data / mirror)]})
    (study_config,) = config.studies
    cohorts = [
        cohort
        for entry in study_config.cohorts
        for cohort in load_cohorts(
            entry,
            fetch_cohort(entry, config.sources, data, study_config.collapse),
            make_outcome(study_config.outcome),
            study_config.collapse,
        )
    ]
    return assemble_study(
        cohorts,
        study_config.cohorts,
        make_outcome(study_config.outcome),
        study_config.genes,
        None,
        config.seed,
        study_config.covariates,
    )[0], cohorts
