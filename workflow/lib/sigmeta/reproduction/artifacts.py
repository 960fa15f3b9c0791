"""Building of a paper's tables, figures and HTML page."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sigmeta.config.papers import PAPER_ARTIFACTS, is_figure
from sigmeta.formats.write import write_table
from sigmeta.reporting.pages import render_template
from sigmeta.reproduction import da_dsl_l2, group_bridge, rsdda, shrunken_centroids

_PAPER_MODULES = {
    "da_dsl_l2": da_dsl_l2,
    "group_bridge": group_bridge,
    "shrunken_centroids": shrunken_centroids,
    "rsdda": rsdda,
}
# Tables whose numbers have the paper's format, which the page keeps.
_PREFORMATTED_TABLES = {("da_dsl_l2", "table1"), ("da_dsl_l2", "table2")}


def describe_surrogate_data(*inputs: Any) -> str | None:
    """Name the datasets that surrogates among `inputs` replace, or return None."""
    replaced_datasets = filter(
        None, (getattr(artifact_input, "stand_in_for", None) for artifact_input in inputs)
    )
    return "; ".join(dict.fromkeys(replaced_datasets)) or None


def _get_artifact_function(paper: str, artifact: str) -> Callable[..., Any]:
    builders: dict[str, Callable[..., Any]] = _PAPER_MODULES[paper].ARTIFACT_BUILDERS
    return builders[artifact]


def build_table(paper: str, artifact: str, inputs: Sequence[Any], path: Path) -> None:
    """Compute the table `artifact` from `inputs`, and write it to `path`."""
    table = _get_artifact_function(paper, artifact)(*inputs)
    if replaced_datasets := describe_surrogate_data(*inputs):
        # The paper's numbers are for other data, so their columns are dropped.
        table = table.loc[:, ~table.columns.str.startswith("published")].assign(
            stand_in_for=replaced_datasets
        )
    write_table(table, path)


def build_figure(paper: str, artifact: str, inputs: Sequence[Any], path: Path, seed: int) -> None:
    """Draw the figure `artifact` from `inputs`, and save it at `path`.

    `seed` is passed on only if the figure's function has a parameter of that name.
    """
    draw_figure = _get_artifact_function(paper, artifact)
    draw_figure(
        *inputs,
        path,
        **({"seed": seed} if "seed" in inspect.signature(draw_figure).parameters else {}),
    )


def render_paper_page(paper: str, built_artifacts: Sequence[str], directory: Path) -> str:
    """Render the paper's HTML page from the files of `built_artifacts` in `directory`."""
    sections = []
    for artifact, inputs in PAPER_ARTIFACTS[paper].items():
        title, _, caption = (
            inspect.getdoc(_get_artifact_function(paper, artifact)) or ""
        ).partition("\n")
        section: dict[str, Any] = {
            "title": title.rstrip("."),
            "caption": caption,
            "needs": inputs,
            "stand_in_for": None,
        }
        if artifact in built_artifacts and is_figure(artifact):
            section["figure"] = directory / f"{artifact}.png"
        elif artifact in built_artifacts:
            is_preformatted = (paper, artifact) in _PREFORMATTED_TABLES
            table = pd.read_csv(
                directory / f"{artifact}.tsv",
                sep="\t",
                dtype=str if is_preformatted else {"gene": str, "cohort": str},
            )
            section["stand_in_for"] = next(iter(table.get("stand_in_for", [])), None)
            section["table"] = table.drop(columns="stand_in_for", errors="ignore").rename(
                columns=lambda name: name.replace("_", " ")
            )
        sections.append(section)
    module_docstring = _PAPER_MODULES[paper].__doc__ or ""
    title, _, introduction = module_docstring.partition("\n")
    return render_template(
        "paper.html", title=title.rstrip("."), introduction=introduction, sections=sections
    )
