rule fetch_alterations:
    """Find a cBioPortal study, or download it."""
    input:
        user_files=lambda wc: PLAN.list_rule_inputs(PLAN.list_alteration_files(wc.study)),
    output:
        path=temp("results/{study}/work/fetch_alterations/{digest}/path.pickle"),
    log:
        "results/{study}/work/fetch_alterations/{digest}/job.log",
    localrule: True
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=800,
        runtime=120,
        downloads=1,
    params:
        settings=lambda wc: dict(
            config=STUDIES[wc.study].follow_up.alterations, sources=CONFIG.sources
        ),
        file_digests=lambda wc: PLAN.hash_user_files(PLAN.list_alteration_files(wc.study)),
    run:
        run_script("fetch_alterations", locals(), is_source=True)


rule follow_up:
    """Set the signature against pathways, alterations, survival or grade."""
    input:
        summary=link_output(rules.summarise_study, "summary"),
        study=get_study_path,
        source=get_follow_up_source,
        markers=lambda wc: MARKERS.list_inputs(wc.part, wc.study),
    output:
        part="results/{study}/work/follow_up/{part}/{digest}/part.pickle",
        archive="results/{study}/work/follow_up/{part}/{digest}/results.zip",
    log:
        "results/{study}/work/follow_up/{part}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(3, base=4000),
        runtime=estimate_runtime(0.01),
    params:
        settings=lambda wc: dict(config=STUDIES[wc.study]),
        code=FOLLOW_UP_CODE,
    run:
        run_script("follow_up", locals())


rule analyse_subgroup:
    """Find the genes of a small subgroup, and see whether they hold outside it."""
    input:
        study=get_study_path,
        validation=lambda wc: list_output_paths(
            rules.load_cohort, "cohorts", wc, cohort=STUDIES[wc.study].cohort_entries.keys() & {"_subgroup"}
        ),
    output:
        part="results/{study}/work/analyse_subgroup/{digest}/part.pickle",
        archive="results/{study}/work/analyse_subgroup/{digest}/results.zip",
    log:
        "results/{study}/work/analyse_subgroup/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(8),
        runtime=estimate_runtime(0.2, base=30),
    params:
        settings=lambda wc: dict(config=STUDIES[wc.study].subgroup, seed=CONFIG.seed),
        stand_in_for=lambda wc: STUDIES[wc.study].stand_in_for,
        code=FOLLOW_UP_CODE,
    run:
        run_script("analyse_subgroup", locals())


rule draw_follow_up:
    """Draw one part of the follow-up."""
    input:
        part=lambda wc: get_analysis_path(wc, "part", wc.analysis),
    output:
        archive="results/{study}/work/draw_follow_up/{analysis}/{digest}/results.zip",
    log:
        "results/{study}/work/draw_follow_up/{analysis}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    params:
        code=REPORTING_CODE,
    run:
        run_script("draw_follow_up", locals())
