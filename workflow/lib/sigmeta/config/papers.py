"""Each paper's artifacts (tables and figures), and the inputs of each.

An input is `simulation`, `centroid_runs`, a study's name, or `study.analysis` for a further
analysis. The artifact's function, in `ARTIFACT_BUILDERS` of `sigmeta.reproduction.<paper>`, takes
the inputs in the order listed.
"""

from collections.abc import Collection

PAPER_ARTIFACTS: dict[str, dict[str, tuple[str, ...]]] = {
    "da_dsl_l2": {
        "figure1": (),
        "table1": ("simulation",),
        "plot_table1": ("simulation",),
        "table2": ("simulation",),
        "plot_table2": ("simulation",),
        "timings": ("simulation",),
        "table3": ("lung",),
        "table4": ("lung",),
        "table5": ("lung",),
        "figure2": ("lung.alterations",),
        "figure3": ("lung.survival",),
        "figure4": ("lung.grade",),
        "figure5": ("lung.enrichment",),
        "table6": ("colorectal",),
        "table7": ("colorectal",),
        "figure6": ("colorectal", "colorectal.study"),
        "table1_details": ("simulation",),
        "table2_details": ("simulation",),
    },
    "group_bridge": {
        "figure1": (),
        "table1": ("rosenwald.leave_one_out",),
        "figure2": ("rosenwald.leave_one_out",),
        "comparison_rosenwald": ("rosenwald.leave_one_out",),
        "table2": ("follicular",),
        "comparison_follicular": ("follicular",),
        "table2_stand_in": ("lenz",),
        "comparison_stand_in": ("lenz",),
        "table3": ("vantveer.leave_one_out",),
        "comparison_vantveer": ("vantveer.leave_one_out",),
    },
    "shrunken_centroids": {
        "table1": ("centroid_runs",),
        "table2": ("centroid_runs",),
        "table3": ("golub", "khan"),
        "table4": ("golub_splits", "khan_splits", "nci60_splits"),
        "table5": ("golub", "golub_splits"),
        "table6": ("khan", "khan_splits"),
        "figure1": ("golub", "golub.study"),
        "figure2": ("khan", "khan.study"),
        "figure3": ("khan", "khan.study"),
        "figure4": ("nci60_splits", "nci60_splits.study"),
    },
    "rsdda": {
        "table1": ("ethnicity.subgroup",),
        "table2": ("ethnicity.subgroup",),
        "table3": ("ethnicity.subgroup",),
        "table5": ("ethnicity.subgroup",),
        "pathways": ("ethnicity.subgroup",),
    },
}


def is_figure(artifact: str) -> bool:
    """Return whether the name `artifact` denotes a figure rather than a table."""
    return artifact.startswith(("figure", "plot"))


def list_buildable_artifacts(paper: str, available_inputs: Collection[str]) -> list[str]:
    """Return the artifacts of `paper` whose inputs are all in `available_inputs`."""
    return [
        artifact
        for artifact, inputs in PAPER_ARTIFACTS[paper].items()
        if set(inputs) <= set(available_inputs)
    ]
