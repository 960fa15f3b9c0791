# No job takes this output: Snakemake skips all jobs behind an `ancient` input whose rule reruns.
# A job that needs a kernel earlier waits for the cache's file lock.
rule compile_kernels:
    """Compile the solver, which the first time takes about half a minute."""
    output:
        done=touch("results/.kernels"),
    log:
        "logs/compile_kernels/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    priority: 4
    threads: 1
    resources:
        mem_mb=1500,
        runtime=10,
    params:
        code=FITTING_CODE,
    run:
        run_script("compile_kernels", locals())


rule audit_study:
    """Look for duplicates, outliers, confounding and swapped labels."""
    input:
        study=get_study_path,
        duplicates=lambda wc: get_study_path(wc, "duplicates"),
    output:
        findings="results/{study}/work/audit_study/{digest}/findings.pickle",
    log:
        "results/{study}/work/audit_study/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    run:
        run_script("audit_study", locals())


rule run_meta_analysis:
    """Pool each gene's and gene set's effect over the training cohorts."""
    input:
        study=get_training_path,
        cohorts=lambda wc: list_output_paths(
            rules.load_cohort, "cohorts", wc, cohort=[e.name for e in STUDIES[wc.study].fit_cohorts]
        ),
        gene_sets=lambda wc: list_output_paths(
            rules.fetch_gene_sets,
            "sets",
            wc,
            use=["follow_up"] if STUDIES[wc.study].follow_up.gene_sets else [],
        ),
    output:
        result="results/{study}/work/run_meta_analysis/{digest}/result.pickle",
        archive="results/{study}/work/run_meta_analysis/{digest}/results.zip",
    log:
        "results/{study}/work/run_meta_analysis/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.02),
    run:
        run_script("run_meta_analysis", locals())


rule make_splits:
    """Decide which samples each fit trains on and holds out."""
    input:
        study=get_study_path,
    output:
        splits="results/{study}/work/make_splits/{digest}/splits.pickle",
        table="results/{study}/work/make_splits/{digest}/splits.tsv",
    log:
        "results/{study}/work/make_splits/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(2),
        runtime=estimate_runtime(0.01),
    params:
        settings=lambda wc: dict(plan=STUDIES[wc.study].evaluation.splitting, seed=CONFIG.seed),
    run:
        run_script("make_splits", locals())


rule fit_final:
    """Fit the signature to all training samples."""
    input:
        study=get_training_path,
        views=lambda wc: list_output_paths(
            rules.make_view,
            "matrix",
            wc,
            view=STUDIES[wc.study].get_fitting_options(wc.method)["fitting"].required_views,
        ),
    output:
        fits="results/{study}/work/fit_final/{method}/{digest}/fits.pickle",
    log:
        "results/{study}/work/fit_final/{method}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    priority: 2
    threads: count_fitting_threads
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.1, base=30),
    params:
        settings=lambda wc: dict(STUDIES[wc.study].get_fitting_options(wc.method), seed=CONFIG.seed),
    run:
        run_script("fit_final", locals())


rule fit_splits:
    """Normalise, tune and fit again on each split, and predict what it holds out."""
    input:
        study=get_training_path,
    output:
        results="results/{study}/work/fit_splits/{method}/{block}/{digest}/results.pickle",
    log:
        "results/{study}/work/fit_splits/{method}/{block}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    priority: 3
    threads: count_fitting_threads
    resources:
        mem_mb=estimate_memory(8),
        runtime=estimate_runtime(0.2, base=30),
    params:
        settings=lambda wc: dict(STUDIES[wc.study].get_fitting_options(wc.method), seed=CONFIG.seed),
        splitting=lambda wc: dict(plan=STUDIES[wc.study].evaluation.splitting, seed=CONFIG.seed),
        job_count=lambda wc: STUDIES[wc.study].job_count,
    run:
        run_script("fit_splits", locals())


rule score_final:
    """Score the test samples and validation cohorts with the final fits."""
    input:
        study=get_study_path,
        fits=link_output(rules.fit_final, "fits"),
    output:
        results="results/{study}/work/score_final/{method}/{digest}/results.pickle",
    log:
        "results/{study}/work/score_final/{method}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    priority: 2
    threads: 1
    resources:
        mem_mb=estimate_memory(6),
        runtime=estimate_runtime(0.05),
    run:
        run_script("score_final", locals())


rule save_models:
    """Save each method's fit to all training samples."""
    input:
        results=link_output(rules.score_final, "results"),
        # An assay's file states its held-out performance.
        summary=lambda wc: (
            [get_output_path(rules.summarise_study, "summary", wc)] if wc.method == "assay" else []
        ),
    output:
        archive="results/{study}/work/save_models/{method}/{digest}/results.zip",
    log:
        "results/{study}/work/save_models/{method}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    params:
        collapse=lambda wc: STUDIES[wc.study].collapse,
        is_synthetic=lambda wc: any(entry.synthetic for entry in STUDIES[wc.study].cohorts),
        code=REPORTING_CODE,
    run:
        run_script("save_models", locals())


rule permute_outcomes:
    """Rerun the whole cross-validation under a block of shuffled outcomes."""
    input:
        study=get_training_path,
    output:
        table="results/{study}/work/permute_outcomes/{method}/{numbers}/{digest}/table.pickle",
    log:
        "results/{study}/work/permute_outcomes/{method}/{numbers}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(16),
        runtime=estimate_runtime(2, base=60),
    params:
        settings=lambda wc: dict(
            fitting=STUDIES[wc.study].get_fitting_options(wc.method)["fitting"],
            plan=STUDIES[wc.study].evaluation.splitting,
            seed=CONFIG.seed,
        ),
    run:
        run_script("permute_outcomes", locals())
