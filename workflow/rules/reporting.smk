rule summarise_primary:
    """Score the first method's predictions."""
    input:
        study=get_study_path,
        splits=link_output(rules.make_splits, "splits"),
        findings=link_output(rules.audit_study, "findings"),
        embeddings=list_embeddings,
        results=lambda wc: list_fit_results(wc, STUDIES[wc.study].method_keys[:1]),
    output:
        summary="results/{study}/work/summarise_primary/{digest}/summary.pickle",
    log:
        "results/{study}/work/summarise_primary/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    priority: 1
    threads: 1
    resources:
        mem_mb=estimate_memory(3),
        runtime=estimate_runtime(0.01),
    params:
        methods=lambda wc: STUDIES[wc.study].method_keys[:1],
    run:
        run_script("summarise_primary", locals())


rule summarise_study:
    """Compare the methods, and write the study's tables."""
    input:
        study=get_study_path,
        splits=link_output(rules.make_splits, "splits"),
        findings=link_output(rules.audit_study, "findings"),
        embeddings=list_embeddings,
        results=lambda wc: list_fit_results(wc, STUDIES[wc.study].scored_method_keys),
        nulls=lambda wc: list_output_paths(
            rules.permute_outcomes,
            "table",
            wc,
            method=STUDIES[wc.study].method_keys,
            numbers=list_replicate_blocks(STUDIES[wc.study].evaluation.permutations),
        ),
    output:
        summary="results/{study}/work/summarise_study/{digest}/summary.pickle",
        archive="results/{study}/work/summarise_study/{digest}/results.zip",
        signature=report(
            directory("results/{study}/work/summarise_study/{digest}/signature"),
            patterns=["{table}.tsv"],
            caption="../report/signature.rst",
            category="{study}",
        ),
    log:
        "results/{study}/work/summarise_study/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(3),
        runtime=estimate_runtime(0.01),
    params:
        settings=lambda wc: dict(
            methods=STUDIES[wc.study].scored_method_keys, stand_in_for=STUDIES[wc.study].stand_in_for
        ),
    run:
        run_script("summarise_study", locals())


rule draw_figures:
    """Draw the report's figures as PNG and PDF."""
    input:
        summary=link_output(rules.summarise_primary, "summary"),
    output:
        archive="results/{study}/work/draw_figures/{digest}/results.zip",
        figures=report(
            directory("results/{study}/work/draw_figures/{digest}/figures"),
            patterns=["{figure}.png"],
            caption="../report/figures.rst",
            category="{study}",
        ),
    log:
        "results/{study}/work/draw_figures/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    priority: 1
    threads: 4
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    params:
        code=REPORTING_CODE,
    run:
        run_script("draw_figures", locals())


rule write_report:
    """Write the report."""
    input:
        summary=link_output(rules.summarise_study, "summary"),
        figures=link_output(rules.draw_figures, "archive"),
        analyses=lambda wc: [get_analysis_path(wc, "part", a) for a in STUDIES[wc.study].follow_up_analyses],
        analysis_figures=lambda wc: list_output_paths(
            rules.draw_follow_up, "archive", wc, analysis=STUDIES[wc.study].follow_up_analyses
        ),
    output:
        archive="results/{study}/work/write_report/{digest}/results.zip",
    log:
        "results/{study}/work/write_report/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    params:
        settings=lambda wc: dict(config=STUDIES[wc.study], seed=CONFIG.seed),
        config_text=lambda wc: CONFIG.format_rerun_config(wc.study),
        code=REPORTING_CODE,
    run:
        run_script("write_report", locals())
