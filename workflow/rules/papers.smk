rule run_centroid_design:
    """Run one simulated design of the shrunken centroids paper."""
    output:
        runs="results/simulation/work/run_centroid_design/{design}/{numbers}/{digest}/runs.pickle",
    log:
        "results/simulation/work/run_centroid_design/{design}/{numbers}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=1500,
        runtime=20,
    params:
        seed=CONFIG.seed,
        code=SIMULATION_CODE,
    run:
        run_script("run_centroid_design", locals())


rule gather_centroid_runs:
    """Join the runs of the three designs."""
    input:
        runs=lambda wc: list_output_paths(
            rules.run_centroid_design,
            "runs",
            wc,
            design=["70-30", "20-100-20", "100-20-100"],
            numbers=list_replicate_blocks(CONFIG.centroid_runs, 50),
        ),
    output:
        runs="results/simulation/work/gather_centroid_runs/{digest}/runs.pickle",
    log:
        "results/simulation/work/gather_centroid_runs/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    run:
        run_script("gather_centroid_runs", locals())


rule compare_bridge:
    """Compare the group bridge with two baselines, leaving out each sample in turn."""
    input:
        study=get_training_path,
    output:
        comparison="results/{study}/work/compare_bridge/{digest}/comparison.pickle",
    log:
        "results/{study}/work/compare_bridge/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    priority: 1
    threads: 1
    resources:
        mem_mb=estimate_memory(8),
        runtime=estimate_runtime(1, base=30),
    params:
        settings=lambda wc: dict(seed=CONFIG.seed, stand_in_for=STUDIES[wc.study].stand_in_for),
        code=SIMULATION_CODE,
    run:
        run_script("compare_bridge", locals())


rule build_paper_table:
    """Build one of a paper's tables, with the published numbers beside ours."""
    input:
        requirements=list_artifact_inputs,
    output:
        archive="results/papers/{paper}/work/build_paper_table/{artifact}/{digest}/results.zip",
    log:
        "results/papers/{paper}/work/build_paper_table/{artifact}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    params:
        code=REPORTING_CODE,
    run:
        run_script("build_paper_table", locals())


rule draw_paper_figure:
    """Draw one of a paper's figures."""
    input:
        requirements=list_artifact_inputs,
    output:
        archive="results/papers/{paper}/work/draw_paper_figure/{artifact}/{digest}/results.zip",
    log:
        "results/papers/{paper}/work/draw_paper_figure/{artifact}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    params:
        seed=CONFIG.seed,
        code=REPORTING_CODE + SIMULATION_CODE,
    run:
        run_script("draw_paper_figure", locals())


rule write_paper_page:
    """Put a paper's tables and figures on one page."""
    input:
        archives=lambda wc: [
            get_artifact_archive(wc.paper, name) for name in PLAN.list_paper_artifacts(wc.paper)
        ],
    output:
        archive="results/papers/{paper}/work/write_paper_page/{digest}/results.zip",
    log:
        "results/papers/{paper}/work/write_paper_page/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    params:
        artifacts=lambda wc: PLAN.list_paper_artifacts(wc.paper),
        code=REPORTING_CODE,
    run:
        run_script("write_paper_page", locals())
