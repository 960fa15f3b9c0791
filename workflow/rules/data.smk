rule write_synthetic_cohort:
    """Write one of the example's cohorts as GEO files."""
    output:
        archive="results/synthetic/work/{name}/{digest}/results.zip",
    log:
        "results/synthetic/work/{name}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=800,
        runtime=5,
    params:
        code=compute_code_digest("reproduction/simulations"),
    run:
        run_script("write_synthetic_cohort", locals())


rule unpack_dataset:
    """Fetch a data set of the catalogue, and write it as plain tables."""
    output:
        archive="resources/datasets/{name}/work/{digest}/results.zip",
    log:
        "resources/datasets/{name}/work/{digest}/job.log",
    localrule: True
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=1500,
        runtime=60,
        downloads=1,
    params:
        settings=lambda wc: dict(sources=CONFIG.sources),
        code=LOADING_CODE,
    run:
        run_script("unpack_dataset", locals())


rule fetch_cohort:
    """Find each cohort's files, or download them."""
    input:
        generated=lambda wc: list_target_files(list_generated_publications(get_cohort(wc))),
        user_files=lambda wc: PLAN.list_rule_inputs(get_cohort(wc).user_files),
    output:
        # Temporary, so that the files are located again whenever the cohort is loaded again.
        sources=temp("results/{study}/work/fetch_cohort/{cohort}/{digest}/sources.json"),
    log:
        "results/{study}/work/fetch_cohort/{cohort}/{digest}/job.log",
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
            cohort=get_cohort(wc).entry, sources=CONFIG.sources, collapse=get_cohort(wc).collapse
        ),
    run:
        run_script("fetch_cohort", locals(), is_source=True)


rule load_cohort:
    """Read each cohort, label it, take logs and map probes to genes."""
    input:
        sources=link_output(rules.fetch_cohort, "sources"),
        markers=lambda wc: MARKERS.list_inputs(f"cohort-{wc.cohort}", wc.study),
    output:
        cohorts="results/{study}/work/load_cohort/{cohort}/{digest}/cohorts.pickle",
    log:
        "results/{study}/work/load_cohort/{cohort}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(25, base=1500, get_size=get_fetched_megabytes),
        runtime=estimate_runtime(0.02, get_size=get_fetched_megabytes),
    params:
        settings=lambda wc: dict(cohort=get_cohort(wc).entry, collapse=get_cohort(wc).collapse),
        outcome=lambda wc: get_cohort(wc).outcome,
        file_digests=lambda wc: PLAN.hash_user_files(get_cohort(wc).user_files),
        code=LOADING_CODE,
    run:
        run_script("load_cohort", locals())


rule fetch_gene_sets:
    """Read gene sets, downloading those of the catalogue."""
    input:
        user_files=lambda wc: PLAN.list_rule_inputs(list_gene_set_files(wc)),
        markers=lambda wc: MARKERS.list_inputs(f"gene_sets-{wc.use}", wc.study),
    output:
        sets="results/{study}/work/fetch_gene_sets/{use}/{digest}/sets.pickle",
    log:
        "results/{study}/work/fetch_gene_sets/{use}/{digest}/job.log",
    localrule: True
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=800,
        runtime=60,
        downloads=1,
    params:
        settings=lambda wc: dict(names=get_gene_set_names(wc), sources=CONFIG.sources),
        file_digests=lambda wc: PLAN.hash_user_files(list_gene_set_files(wc)),
        code=LOADING_CODE,
    run:
        run_script("fetch_gene_sets", locals(), is_source=True)


rule merge_cohorts:
    """Keep the common genes, set test samples aside, and link samples that were measured twice."""
    input:
        cohorts=lambda wc: list_output_paths(
            rules.load_cohort, "cohorts", wc, cohort=[e.name for e in get_merged_entries(wc)]
        ),
        gene_sets=lambda wc: list_output_paths(
            rules.fetch_gene_sets, "sets", wc, use=["study"] if STUDIES[wc.study].gene_sets else []
        ),
        user_files=lambda wc: PLAN.list_rule_inputs(list_gene_files(wc)),
        markers=lambda wc: MARKERS.list_inputs(f"genes-{wc.scope}", wc.study),
    output:
        study="results/{study}/work/merge_cohorts/{scope}/{digest}/study.pickle",
        duplicates="results/{study}/work/merge_cohorts/{scope}/{digest}/duplicates.pickle",
    log:
        "results/{study}/work/merge_cohorts/{scope}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(8),
        runtime=estimate_runtime(0.01),
    params:
        settings=lambda wc: dict(
            entries=get_merged_entries(wc),
            genes=STUDIES[wc.study].genes,
            seed=CONFIG.seed,
            covariates=STUDIES[wc.study].covariates,
        ),
        outcome=lambda wc: STUDIES[wc.study].outcome,
        signatures=lambda wc: STUDIES[wc.study].signatures if wc.scope == "all" else [],
        file_digests=lambda wc: PLAN.hash_user_files(list_gene_files(wc)),
        code=FITTING_CODE,
    run:
        run_script("merge_cohorts", locals(), is_source=True)


rule export_training_data:
    """Write the training samples' log2 values and their sheet."""
    input:
        study=get_training_path,
    output:
        matrix="results/{study}/work/export_training_data/{digest}/log2.parquet",
        samples="results/{study}/work/export_training_data/{digest}/samples.tsv",
        embedding="results/{study}/work/export_training_data/{digest}/embedding.pickle",
    log:
        "results/{study}/work/export_training_data/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(6),
        runtime=estimate_runtime(0.02),
    run:
        run_script("export_training_data", locals())


rule make_view:
    """Merge the training cohorts with each normaliser."""
    input:
        study=get_training_path,
    output:
        matrix="results/{study}/work/make_view/{view}/{digest}/{view}.parquet",
        embedding="results/{study}/work/make_view/{view}/{digest}/embedding.pickle",
    log:
        "results/{study}/work/make_view/{view}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    priority: 2
    threads: count_fitting_threads
    resources:
        mem_mb=estimate_memory(8),
        runtime=estimate_runtime(0.1),
    params:
        settings=lambda wc: dict(alignment=STUDIES[wc.study].alignment, seed=CONFIG.seed),
    run:
        run_script("make_view", locals())
