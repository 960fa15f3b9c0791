rule simulate_block:
    """Draw a block of replicates, and tune and fit every method under each label form."""
    output:
        replicates="results/simulation/work/simulate_block/{scenario}/{rho}/{numbers}/{digest}/replicates.pickle",
    log:
        "results/simulation/work/simulate_block/{scenario}/{rho}/{numbers}/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=lambda wc, attempt: attempt
        * (800 + CONFIG.simulation.samples * CONFIG.simulation.genes // 1000),
        runtime=lambda wc, attempt: attempt
        * (10 + CONFIG.simulation.samples * CONFIG.simulation.genes // 50_000),
    params:
        settings=lambda wc: dict(
            label_forms=list(dict.fromkeys(CONFIG.simulation.labels)),
            config=CONFIG.simulation.replicate,
            seed=CONFIG.seed,
        ),
        code=SIMULATION_CODE,
    run:
        run_script("simulate_block", locals())


rule summarise_simulation:
    """Average the replicates of each cell and method."""
    input:
        blocks=lambda wc: list_output_paths(
            rules.simulate_block,
            "replicates",
            wc,
            scenario=dict.fromkeys(CONFIG.simulation.scenarios),
            rho=dict.fromkeys(CONFIG.simulation.rho),
            numbers=list_replicate_blocks(CONFIG.simulation.replicates),
        ),
    output:
        tables="results/simulation/work/summarise_simulation/{digest}/tables.pickle",
        archive="results/simulation/work/summarise_simulation/{digest}/results.zip",
    log:
        "results/simulation/work/summarise_simulation/{digest}/job.log",
    conda:
        "../../envs/sigmeta.yaml"
    threads: 1
    resources:
        mem_mb=estimate_memory(4),
        runtime=estimate_runtime(0.01),
    run:
        run_script("summarise_simulation", locals())
