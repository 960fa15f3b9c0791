# These rules copy the current work files to the paths that users know. An archive among `sources`
# may hold more files than the rule declares, such as figures. `update` keeps Snakemake from deleting
# an output first, which the user may have edited.


rule publish_splits:
    input:
        sources=link_output(rules.make_splits, "table"),
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        table=update("results/{study}/splits.tsv"),
    log:
        "logs/publish_splits/{study}.log",
    localrule: True
    threads: 0
    run:
        get_publisher().publish_results(output[0], log[0])


use rule publish_splits as publish_tables with:
    input:
        sources=link_output(rules.summarise_study, "archive"),
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        performance=report(
            update("results/{study}/performance.tsv"),
            caption="../report/performance.rst",
            category="{study}",
        ),
        cohort_summary=update("results/{study}/cohort_summary.tsv"),
        predictions=update("results/{study}/predictions.tsv"),
        audits=update("results/{study}/audits.tsv"),
    log:
        "logs/publish_tables/{study}.log",
    localrule: True


use rule publish_splits as publish_training_data with:
    input:
        sources=lambda wc: [
            get_output_path(rules.export_training_data, "matrix", wc),
            get_output_path(rules.export_training_data, "samples", wc),
        ],
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        matrix=update("results/{study}/merged/log2.parquet"),
        samples=update("results/{study}/merged/samples.tsv"),
    log:
        "logs/publish_training_data/{study}.log",
    localrule: True


use rule publish_splits as publish_view with:
    input:
        sources=link_output(rules.make_view, "matrix"),
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        matrix=update("results/{study}/merged/{view}.parquet"),
    log:
        "logs/publish_view/{study}/{view}.log",
    localrule: True


use rule publish_splits as publish_model with:
    input:
        sources=link_output(rules.save_models, "archive"),
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        model=update("results/{study}/models/{method}.npz"),
    log:
        "logs/publish_model/{study}/{method}.log",
    localrule: True


use rule publish_splits as publish_follow_up with:
    input:
        sources=lambda wc: [
            get_output_path(rules.follow_up, "archive", wc),
            get_output_path(rules.draw_follow_up, "archive", wc, analysis=wc.part),
        ],
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        png=update("results/{study}/follow_up/{part}.png"),
        pdf=update("results/{study}/follow_up/{part}.pdf"),
    log:
        "logs/publish_follow_up/{study}/{part}.log",
    localrule: True


use rule publish_splits as publish_subgroup with:
    input:
        sources=lambda wc: [
            get_output_path(rules.analyse_subgroup, "archive", wc),
            get_output_path(rules.draw_follow_up, "archive", wc, analysis="subgroup"),
        ],
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        png=update("results/{study}/follow_up/subgroup.png"),
        pdf=update("results/{study}/follow_up/subgroup.pdf"),
    log:
        "logs/publish_subgroup/{study}.log",
    localrule: True


rule require_table:
    """Let a table be a target although no rule declares it, as it is not written without rows."""
    input:
        publication=get_table_publication_output,
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        table=update("results/{study}/{table}.tsv"),
    log:
        "logs/require_table/{study}/{table}.log",
    wildcard_constraints:
        table="|".join([*OPTIONAL_TABLES, *OUTCOME_TABLES, *FOLLOW_UP_ANALYSES, *SUBGROUP_TABLE_NAMES]),
    localrule: True
    threads: 0
    run:
        require_published_table(output.table, log[0])


use rule publish_splits as publish_report with:
    input:
        sources=lambda wc: [
            get_output_path(rules.write_report, "archive", wc),
            get_output_path(rules.draw_figures, "archive", wc),
        ],
        # The report appears last, so it shows that the other results are current.
        others=lambda wc: list_target_files(list_study_publications(wc.study)),
        markers=lambda wc: MARKERS.list_inputs("results", wc.study),
    output:
        page=report(
            update("results/{study}/report.html"),
            caption="../report/report.rst",
            category="{study}",
        ),
        config=update("results/{study}/config.yaml"),
    log:
        "logs/publish_report/{study}.log",
    localrule: True


use rule publish_splits as publish_simulation with:
    input:
        sources=link_output(rules.summarise_simulation, "archive"),
        markers=MARKERS.list_inputs("results"),
    output:
        summary=update("results/simulation/summary.tsv"),
        replicates=update("results/simulation/replicates.tsv"),
        timings=update("results/simulation/timings.tsv"),
    log:
        "logs/publish_simulation/simulation.log",
    localrule: True


use rule publish_splits as publish_paper_table with:
    input:
        sources=link_output(rules.build_paper_table, "archive"),
        markers=MARKERS.list_inputs("results"),
    output:
        table=update("results/papers/{paper}/{artifact}.tsv"),
    log:
        "logs/publish_paper_table/{paper}/{artifact}.log",
    localrule: True


use rule publish_splits as publish_paper_figure with:
    input:
        sources=link_output(rules.draw_paper_figure, "archive"),
        markers=MARKERS.list_inputs("results"),
    output:
        png=update("results/papers/{paper}/{artifact}.png"),
        pdf=update("results/papers/{paper}/{artifact}.pdf"),
    log:
        "logs/publish_paper_figure/{paper}/{artifact}.log",
    localrule: True


use rule publish_splits as publish_paper_page with:
    input:
        sources=link_output(rules.write_paper_page, "archive"),
        others=lambda wc: list_target_files(list_artifact_publications(wc.paper)),
        markers=MARKERS.list_inputs("results"),
    output:
        page=report(
            update("results/papers/{paper}/index.html"),
            caption="../report/paper.rst",
            category="Papers",
            subcategory="{paper}",
        ),
    log:
        "logs/publish_paper_page/{paper}.log",
    localrule: True


use rule publish_splits as publish_synthetic_cohort with:
    input:
        sources=link_output(rules.write_synthetic_cohort, "archive"),
        markers=MARKERS.list_inputs("results"),
    output:
        **{key: update(path) for key, path in SYNTHETIC_PATTERNS.items()},
    log:
        "logs/publish_synthetic_cohort/{name}.log",
    localrule: True


use rule publish_splits as publish_dataset with:
    input:
        sources=link_output(rules.unpack_dataset, "archive"),
        markers=MARKERS.list_inputs("results"),
    output:
        **{key: update(path) for key, path in DATASET_PATTERNS.items()},
    log:
        "logs/publish_dataset/{name}.log",
    localrule: True
