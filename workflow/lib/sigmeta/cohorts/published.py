"""Parsing of published signature files, and their scores in a study's cohorts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from sigmeta.cohorts.genes import normalise_gene_symbol
from sigmeta.config.study import get_signature_name
from sigmeta.formats.hgnc import find_approved_symbols, map_gene_symbols
from sigmeta.formats.numbers import is_numeric, parse_numeric_field
from sigmeta.formats.tables import build_text_frame, iter_table_rows
from sigmeta.outcomes.base import OutcomePredictor
from sigmeta.preprocessing.moments import compute_z_scores
from sigmeta.utils.arrays import Floats
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import (
    MISSING_VALUE_TOKENS,
    format_list,
    format_value_counts,
    normalise_field_name,
    normalise_value,
)

_GENE_COLUMNS = ("gene", "genes", "symbol", "genesymbol", "hgncsymbol", "genename")
_WEIGHT_COLUMNS = ("coefficient", "coef", "beta", "weight", "log2foldchange", "logfc", "log2fc")
_DIRECTION_COLUMNS = ("direction", "sign", "regulation")
_SIGN_BY_SPELLING = {
    **dict.fromkeys(["up", "+", "positive", "pos", "high", "upregulated", "up-regulated"], "1"),
    **dict.fromkeys(
        ["down", "-", "\u2212", "negative", "neg", "low", "downregulated", "down-regulated"], "-1"
    ),
}
_INTERCEPT_NAMES = ("(INTERCEPT)", "INTERCEPT")
_SUMMARY_NAMES = ("TOTAL", "SUM", "MEAN")
_SIGNATURE_COLUMN = re.compile(r"(method|model|signature|classifier)(name|id)?")
_PROBE_COLUMN = re.compile(r".*(probe|affy|transcript|reporter|accession|clone).*|id(ref)?")
_LAYOUT_HINT = "Give the columns `gene` and `weight` (a number) or `direction` (up or down)."


@dataclass(frozen=True)
class PublishedScores:
    """The scores of one published signature, and a note on its gene coverage."""

    # (n_samples,) or (n_samples, n_coefficients); NaN in a cohort whose genes have under half of
    # the total absolute weight.
    scores: Floats
    note: str
    gene_counts: dict[str, int]  # of the signature's genes that each cohort has

    @classmethod
    def score_cohorts(
        cls, weights: pd.DataFrame, cohorts: dict[str, pd.DataFrame], source: str
    ) -> Self:
        """Score each sample as the weighted sum of its within-cohort z-scores.

        `weights` has the shape (n_genes, n_coefficients), and `cohorts` has a frame of samples by
        genes per cohort name. `source` names the signature in error messages.
        """
        cohort_scores, coverage_notes, gene_counts = [], [], {}
        absolute_weights = weights.abs().sum(axis=1)
        for name, expression in cohorts.items():
            names = expression.columns.str.upper()
            values = expression.set_axis(names, axis=1).loc[:, ~names.duplicated()]
            signature_genes = map_gene_symbols(weights.index.str.upper(), names.tolist())
            values = values.reindex(columns=signature_genes).set_axis(weights.index, axis=1)
            is_present = values.notna().any()
            is_scorable = absolute_weights[is_present].sum() >= absolute_weights.sum() / 2
            scores = compute_z_scores(values.to_numpy(float)) @ weights.to_numpy()
            cohort_scores.append(scores if is_scorable else np.full(scores.shape, np.nan))
            gene_counts[name] = int(is_present.sum())
            coverage_notes.append(
                f"{gene_counts[name]}/{len(weights)} in {name}"
                + " (too few to score)" * (not is_scorable)
            )
        if np.isnan(scores := np.vstack(cohort_scores)).all():
            raise InputError(
                "`signatures`: no cohort has the genes for at least half of the total absolute "
                f"weight of {source}, which has genes such as {format_list(weights.index[:3])}. "
                "Use the same type of gene ID as the cohorts."
            )
        note = f"Genes measured: {', '.join(coverage_notes)}."
        return cls(scores[:, 0] if scores.shape[1] == 1 else scores, note, gene_counts)


def read_signatures(paths: Sequence[str], outcome: OutcomePredictor) -> dict[str, pd.DataFrame]:
    """Return the weights in each file of `paths`, by signature name."""
    return {
        get_signature_name(path): read_signature(
            Path(path).expanduser(), outcome.coefficient_columns
        )
        for path in paths
    }


def read_signature(path: Path, coefficients: list[str]) -> pd.DataFrame:
    """Read weights indexed by gene, with a column for each of an outcome's `coefficients`."""
    table = build_text_frame(
        row for row in iter_table_rows(path) if not row[0].lstrip().startswith("#")
    )
    table = table.loc[:, (table != "").any()]
    if table.empty:
        raise InputError(f"`signatures`: {path} is empty. {_LAYOUT_HINT}")
    if table.shape[1] == 2 and (
        is_numeric(first_cell := table.iloc[0, 1])
        or normalise_value(first_cell) in _SIGN_BY_SPELLING
    ):
        return parse_signature_weights(
            table.set_axis(["gene", "weight"], axis=1), coefficients, str(path)
        )
    # Title rows may precede the header.
    is_header_row = (
        table.map(normalise_field_name)
        .isin([*_WEIGHT_COLUMNS, *_DIRECTION_COLUMNS])
        .any(axis=1)
        .to_numpy()
    )
    header, table = table.iloc[is_header_row.argmax()], table[is_header_row.argmax() + 1 :]
    if (header[1:] == "").any():
        raise InputError(
            f"`signatures`: {path} has a column without a header, which decimal commas cause in a "
            "CSV file. Name every column, and write decimal points."
        )
    return parse_signature_weights(table.set_axis(header, axis=1), coefficients, str(path))


def parse_signature_weights(
    table: pd.DataFrame, coefficients: list[str], source: str
) -> pd.DataFrame:
    """Return the weights in `table`, of shape (n_genes, len(coefficients)), indexed by gene.

    `source` names the table in error messages.
    """
    table = table.astype(str).rename(columns=lambda name: normalise_field_name(str(name)))
    if table.columns[table.columns != ""].has_duplicates or table.empty:
        raise InputError(
            f"`signatures`: {source} repeats a column, or has no genes. {_LAYOUT_HINT}"
        )
    genes = table[next((name for name in _GENE_COLUMNS if name in table), table.columns[0])].map(
        normalise_gene_symbol
    )
    if (genes == "").all() or genes.str.fullmatch(r"[+-]?\d*[.,]\d+|[+-]\d+").any():
        raise InputError(f"`signatures`: {source} has no column of genes. {_LAYOUT_HINT}")
    is_gene = ~genes.isin([*_INTERCEPT_NAMES, *_SUMMARY_NAMES]) & ~genes.map(normalise_value).isin(
        MISSING_VALUE_TOKENS
    )
    _require_one_signature(table, genes, source)
    _require_unique_genes(table[is_gene], genes[is_gene], source)

    def parse_column(names: tuple[str, ...]) -> pd.Series | None:
        if (name := next((name for name in names if name in table), None)) is None:
            return None
        cells = table[name].map(lambda cell: _SIGN_BY_SPELLING.get(normalise_value(cell), cell))
        if (values := parse_numeric_field(cells, source)).isna().any():
            raise InputError(
                f"`signatures`: the column '{name}' of {source} has "
                f"{format_value_counts(cells[values.isna()], 5)}. Each gene needs a number, or up "
                f"or down."
            )
        return values

    if len(coefficients) > 1:
        columns = [
            parse_column(
                (
                    normalise_field_name(coefficient),
                    normalise_field_name(coefficient.partition("_")[2]),
                )
            )
            for coefficient in coefficients
        ]
        layout_hint = f"Give the columns gene, {', '.join(coefficients)}."
    else:
        weight, sign, layout_hint = (
            parse_column(_WEIGHT_COLUMNS),
            parse_column(_DIRECTION_COLUMNS),
            _LAYOUT_HINT,
        )
        if sign is not None and not (abs(sign) == 1).all():
            raise InputError(
                f"`signatures`: each direction in {source} must be up or down, or 1 or -1; found "
                f"{format_value_counts(sign[abs(sign) != 1].astype(str), 5)}."
            )
        if (
            weight is not None
            and sign is not None
            and (weight < 0).any()
            and (weight * sign < 0).any()
        ):
            raise InputError(
                f"`signatures`: weights and directions disagree in {source} for "
                f"{format_list(genes[weight * sign < 0])}. Correct their signs, or remove one of "
                "the two columns."
            )
        # With a direction column, non-negative weights are magnitudes.
        has_unsigned_weights = weight is not None and sign is not None and (weight >= 0).all()
        if has_unsigned_weights:
            weight = weight * np.sign(sign)  # type: ignore[arg-type]
        columns = [sign if weight is None else weight]
    if any(column is None for column in columns):
        raise InputError(
            f"`signatures`: {source} has the columns {format_list(table.columns)}. {layout_hint}"
        )
    weights = pd.concat(columns, axis=1, keys=coefficients).set_axis(genes)
    # Several probes of one gene each add their weight.
    return weights[is_gene.to_numpy()].groupby(level=0, sort=False).sum()


def _require_one_signature(table: pd.DataFrame, genes: pd.Series, source: str) -> None:
    """Raise InputError if the rows of `table` belong to several signatures."""
    evidence = [
        f"its column '{name}' names {len(labels)} signatures: {format_list(labels)}"
        for name in filter(_SIGNATURE_COLUMN.fullmatch, table.columns)
        if len(labels := list(filter(None, table[name].dropna().unique()))) > 1
    ]
    if (intercept_count := genes.isin(_INTERCEPT_NAMES).sum()) > 1:
        evidence.append(f"it has {intercept_count} intercepts")
    if "rank" in table:
        ranks = pd.to_numeric(table["rank"], errors="coerce")
        if ranks.iloc[0] == 1 and ((ranks == 1) & (ranks.shift() > 1)).any():
            evidence.append("its column 'rank' restarts at 1")
    if evidence:
        raise InputError(
            f"`signatures`: {source} must hold one signature, but {evidence[0]}. Save the rows of "
            "each signature as a separate file."
        )


def _require_unique_genes(table: pd.DataFrame, genes: pd.Series, source: str) -> None:
    """Raise InputError if a gene repeats, under any of its symbols, without distinct probes."""
    symbols = find_approved_symbols(set(genes))
    keys = table[list(filter(_PROBE_COLUMN.fullmatch, table.columns))].assign(
        gene=[symbols.get(gene) or gene for gene in genes]
    )
    if len(repeated := genes[keys.duplicated(keep=False)].unique()):
        raise InputError(
            f"`signatures`: {source} repeats the genes {format_list(repeated)}, so it may hold "
            "several signatures. Keep one row for each gene. To sum the weights of a gene's "
            "probes, give their IDs in a column named `probe`."
        )
