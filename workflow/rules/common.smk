import re
from functools import cache
from pathlib import Path

from sigmeta.cli.console import Console
from sigmeta.config.follow_up import FOLLOW_UP_ANALYSES, SUBGROUP_TABLES
from sigmeta.config.papers import PAPER_ARTIFACTS, is_figure
from sigmeta.config.simulation import list_replicate_blocks
from sigmeta.utils.install import compute_code_digest
from sigmeta.runtime import hooks
from sigmeta.runtime.digests import DIGEST_PATTERN, get_output_path, link_output, list_output_paths
from sigmeta.runtime.paths import DATASET_PATTERNS, SYNTHETIC_PATTERNS
from sigmeta.runtime.publishing import Publisher, describe_publication, require_published_table
from sigmeta.runtime.resources import estimate_memory, estimate_runtime, get_fetched_megabytes
from sigmeta.runtime.script_runner import ScriptRunner

# The default config is that of the clone or the installed package that this file is in.
RUN = hooks.initialise_run(workflow, config, Path(workflow.snakefile).parents[2] / "config/config.yaml")
PLAN = RUN.plan
CONFIG = PLAN.config
STUDIES = PLAN.studies
MARKERS = RUN.markers
Console.attach_workflow(workflow, PLAN)
run_script = ScriptRunner(rules, RUN).run_script

# Each is a parameter of the rules that run this code, and reaches later rules through their paths.
LOADING_CODE = compute_code_digest("config", "sources", "formats", "cohorts", "outcomes", "stats")
FITTING_CODE = LOADING_CODE + compute_code_digest(
    "preprocessing", "solvers", "estimators", "scoring", "model", "training", "evaluation"
)
SIMULATION_CODE = FITTING_CODE + compute_code_digest("reproduction/simulations")
FOLLOW_UP_CODE = compute_code_digest("follow_up")
REPORTING_CODE = compute_code_digest("reporting", "reproduction")

# Tables that may have no rows, and so cannot be declared as outputs of their publishing rules.
OPTIONAL_TABLES = (
    "estimate signature selection tuning gene_effects comparison added_value random_sets panel_size "
    "permutations confusion"
).split()
OUTCOME_TABLES = (
    "hazard_ratios horizons cox_model proportional_hazards risk_groups operating_points calibration "
    "decision_curve prediction_intervals"
).split()
PATHWAY_TABLE = "pathway_meta_analysis"
SUBGROUP_TABLE_NAMES = ["subgroup", *SUBGROUP_TABLES.values()]


wildcard_constraints:
    study="|".join(map(re.escape, STUDIES)) or "(?!)",
    cohort="[^/]+",
    method="[^/]+",
    name="[^/]+",
    artifact=r"\w+",
    view="zscore|combat|xpn|mrs|dwd|quantile",
    scope="training|all",
    paper="|".join(PAPER_ARTIFACTS),
    part="|".join(FOLLOW_UP_ANALYSES),
    analysis="|".join([*FOLLOW_UP_ANALYSES, "subgroup"]),
    numbers=r"\d+-\d+",
    block=r"\d+",
    digest=DIGEST_PATTERN,


resource_scopes:
    downloads="global",


workflow.global_resources.setdefault("downloads", 2)


onstart:
    hooks.start_jobs(workflow)


onsuccess:
    hooks.finish_jobs()


onerror:
    hooks.finish_jobs()


def count_fitting_threads(wildcards, input):
    """One for each 20 MB. On one machine jobs scale better, so only the cores that they leave."""
    study = Path(input.study)  # absent in a dry run
    useful = min(1 + study.stat().st_size // (20 * 2**20), 8) if study.exists() else 1
    if workflow.non_local_exec or workflow.remote_exec:
        return useful
    return max(min(useful, workflow.cores // max(STUDIES[wildcards.study].job_count, 1)), 1)


def get_cohort(wildcards):
    return PLAN.cohorts[wildcards.study, wildcards.cohort]


def get_merged_entries(wildcards):
    study = STUDIES[wildcards.study]
    return study.fit_cohorts if wildcards.scope == "training" else study.ordered_cohorts


def get_training_path(wildcards):
    """Fits read this, so that validation cohorts and published signatures change none of them."""
    return get_output_path(rules.merge_cohorts, "study", wildcards, scope="training")


def get_study_path(wildcards, name="study"):
    """The output with all cohorts, which is that of the fits unless there is more to score."""
    study = STUDIES[wildcards["study"]]
    scope = "all" if study.signatures or len(study.fit_cohorts) < len(study.cohorts) else "training"
    return get_output_path(rules.merge_cohorts, name, wildcards, scope=scope)


def list_gene_files(wildcards):
    return PLAN.list_gene_files(wildcards.study, with_signatures=wildcards.scope == "all")


def get_gene_set_names(wildcards):
    study = STUDIES[wildcards.study]
    return study.follow_up.gene_sets if wildcards.use == "follow_up" else study.gene_sets


def list_gene_set_files(wildcards):
    return PLAN.list_gene_set_files(get_gene_set_names(wildcards))


def list_embeddings(wildcards):
    views = STUDIES[wildcards.study].required_views
    return [
        get_output_path(rules.export_training_data, "embedding", wildcards),
        *list_output_paths(rules.make_view, "embedding", wildcards, view=views),
    ]


def list_fit_results(wildcards, methods):
    block_numbers = range(1, STUDIES[wildcards.study].job_count + 1)
    return [
        *list_output_paths(rules.score_final, "results", wildcards, method=methods),
        *list_output_paths(rules.fit_splits, "results", wildcards, method=methods, block=block_numbers),
    ]


def get_analysis_path(wildcards, name, analysis):
    """An output of the rule that runs a follow-up part or the subgroup analysis."""
    producer = rules.analyse_subgroup if analysis == "subgroup" else rules.follow_up
    return get_output_path(producer, name, wildcards, part=analysis)


def get_follow_up_source(wildcards):
    if wildcards.part == "enrichment":
        return get_output_path(rules.fetch_gene_sets, "sets", wildcards, use="follow_up")
    if wildcards.part == "alterations":
        return get_output_path(rules.fetch_alterations, "path", wildcards)
    return get_output_path(rules.load_cohort, "cohorts", wildcards, cohort=f"_{wildcards.part}")


def get_artifact_input(requirement):
    """The file for one of the requirements in `PAPER_ARTIFACTS`."""
    if requirement == "simulation":
        return get_output_path(rules.summarise_simulation, "tables", {})
    if requirement == "centroid_runs":
        return get_output_path(rules.gather_centroid_runs, "runs", {})
    study, _, analysis = requirement.partition(".")
    if analysis == "study":
        return get_study_path({"study": study})
    if analysis == "leave_one_out":
        return get_output_path(rules.compare_bridge, "comparison", {"study": study})
    if analysis:
        return get_analysis_path({"study": study}, "part", analysis)
    return get_output_path(rules.summarise_study, "summary", {"study": study})


def list_artifact_inputs(wildcards):
    return list(map(get_artifact_input, PAPER_ARTIFACTS[wildcards.paper][wildcards.artifact]))


def get_artifact_archive(paper, artifact):
    producer = rules.draw_paper_figure if is_figure(artifact) else rules.build_paper_table
    return get_output_path(producer, "archive", {"paper": paper, "artifact": artifact})


def list_study_publications(name):
    """All of a study's publishing jobs but that of its report."""
    study = STUDIES[name]
    return [
        describe_publication(rules.publish_splits, study=name),
        describe_publication(rules.publish_tables, OPTIONAL_TABLES, study=name),
        describe_publication(rules.publish_meta_analysis, [PATHWAY_TABLE], study=name),
        describe_publication(rules.publish_training_data, study=name),
        *(describe_publication(rules.publish_view, study=name, view=v) for v in study.required_views),
        *(describe_publication(rules.publish_model, study=name, method=m) for m in study.scored_method_keys),
        *(describe_publication(rules.publish_follow_up, [p], study=name, part=p) for p in study.follow_up.analyses),
        *([describe_publication(rules.publish_subgroup, SUBGROUP_TABLE_NAMES, study=name)] if study.subgroup else []),
    ]


def get_table_publication_output(wildcards):
    """An output of the job that publishes the table, if it has rows."""
    if wildcards.table == PATHWAY_TABLE:
        return rules.publish_meta_analysis.output.genes.format(study=wildcards.study)
    if wildcards.table in SUBGROUP_TABLE_NAMES:
        return rules.publish_subgroup.output.png.format(study=wildcards.study)
    if wildcards.table in FOLLOW_UP_ANALYSES:
        return rules.publish_follow_up.output.png.format(study=wildcards.study, part=wildcards.table)
    return rules.publish_tables.output.performance.format(study=wildcards.study)


def list_artifact_publications(paper):
    return [
        describe_publication(
            rules.publish_paper_figure if is_figure(artifact) else rules.publish_paper_table,
            paper=paper,
            artifact=artifact,
        )
        for artifact in PLAN.list_paper_artifacts(paper)
    ]


def list_publications(scope="all"):
    """The publishing jobs of the target rule `scope`."""
    publications = []
    if scope in ("all", "simulation") and CONFIG.simulation:
        publications.append(describe_publication(rules.publish_simulation))
    for paper in CONFIG.papers if scope in ("all", "papers") else []:
        publications += list_artifact_publications(paper)
        publications.append(describe_publication(rules.publish_paper_page, paper=paper))
    for name in STUDIES if scope == "all" else []:
        publications += list_study_publications(name)
        publications.append(describe_publication(rules.publish_report, study=name))
    return publications


def list_generated_publications(cohort):
    if not cohort.generated_files:
        return []
    if cohort.entry.synthetic:
        return [describe_publication(rules.publish_synthetic_cohort, name=cohort.entry.synthetic)]
    return [describe_publication(rules.publish_dataset, name=cohort.entry.dataset)]


def list_target_files(publications):
    """Work files are targets too, since Snakemake does not make the input of an existing output."""
    return [str(path) for job in publications for path in (job.outputs[0], *job.sources)]


@cache
def get_publisher():
    generated = [job for c in PLAN.cohorts.values() for job in list_generated_publications(c)]
    return Publisher([*generated, *list_publications()], PLAN.user_files, RUN.config_files)
