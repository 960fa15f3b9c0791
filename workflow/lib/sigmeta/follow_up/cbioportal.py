"""Mutations and copy numbers from a cBioPortal study."""

import csv
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.cohorts.genes import normalise_gene_symbol
from sigmeta.config.catalogue import RemoteFile
from sigmeta.config.cohort import Sources
from sigmeta.config.follow_up import Alterations
from sigmeta.formats.directories import open_as_directory
from sigmeta.formats.hgnc import find_approved_symbols, map_gene_symbols
from sigmeta.formats.stream import open_bytes, read_lines
from sigmeta.sources.local import find_file, list_mirror_directories
from sigmeta.sources.remote import fetch_file
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list

_DATAHUB = "https://datahub.assets.cbioportal.org"
# What cBioPortal itself leaves out on import, but for TERT's promoter.
_SILENT_VARIANTS = {"Silent", "Intron", "3'UTR", "3'Flank", "5'UTR", "5'Flank", "IGR", "RNA"}
# cBioPortal does not import a mutation with one of these statuses, compared in lower case.
_REJECTED_STATUSES = {
    "Mutation_Status": ("none", "loh", "wildtype"),
    "Validation_Status": ("redacted",),
}
_PARTIAL_DELETION, _DEEP_DELETION = -1.5, -2.0  # cBioPortal imports the first as the second
_GENE_COLUMNS = ("Hugo_Symbol", "Entrez_Gene_Id")
_UNTARGETED_PANELS = {"WXS", "WES", "WGS", "WXS/WGS"}
_FILE_PREFIXES = ("meta_", "data_clinical", "data_mutations", "data_cna", "data_gene_", "cases_")


@dataclass(frozen=True)
class Profiles:
    """Tables of samples by the genes asked for, with NaN where a gene was not profiled."""

    name: str
    patient: pd.Series
    mutated: pd.DataFrame  # 1 or 0
    copies: pd.DataFrame  # 2 is an amplification and -2 a deep deletion
    unknown_panels: list[str]  # whose samples are taken to cover every gene


def find_study(config: Alterations, sources: Sources, cache: Path) -> Path:
    """Return the study's path: `config.study`, a mirror directory or a downloaded archive."""
    if config.study:
        return Path(config.study).expanduser()
    directories = (
        directory / str(config.cbioportal) for directory in list_mirror_directories(sources)
    )
    archive = RemoteFile(url=f"{_DATAHUB}/{config.cbioportal}.tar.gz")
    return next(filter(Path.is_dir, directories), None) or fetch_file(archive, sources, cache)


def read_profiles(path: Path, genes: Sequence[str], panel_files: Sequence[str] = ()) -> Profiles:
    """Read the mutations and copy numbers of `genes` from a study directory or archive."""
    with _open_study_directory(path) as directory:
        metas = [_read_key_values(file) for file in sorted(directory.glob("meta_*"))]

        def find_data_file(default_name: str, key: str, *values: str) -> Path | None:
            """Return the file of a meta file whose `key` is in `values`, or else the default."""
            declared = {Path(meta.get("data_filename", "")).name: meta.get(key) for meta in metas}
            names = [name for name, value in declared.items() if name and value in values]
            if declared.get(default_name) is None:
                names.append(default_name)
            return next(filter(None, (find_file(name, [directory]) for name in names)), None)

        sheet = find_data_file("data_clinical_sample.txt", "datatype", "SAMPLE_ATTRIBUTES")
        mutations = find_data_file(
            "data_mutations.txt", "genetic_alteration_type", "MUTATION_EXTENDED"
        )
        copies = find_data_file("data_cna.txt", "datatype", "DISCRETE", "DISCRETE_LONG")
        if not sheet or not (mutations or copies):
            raise InputError(
                f"{path} is not a cBioPortal study: it needs data_clinical_sample.txt, and "
                "data_mutations.txt or data_cna.txt. Set `alterations.study` to the directory or "
                "archive that contains them."
            )
        patient = (
            _read_table(sheet, ["SAMPLE_ID", "PATIENT_ID"])
            .drop_duplicates("SAMPLE_ID")
            .set_index("SAMPLE_ID")["PATIENT_ID"]
        )
        panels = _read_panels(
            [
                *directory.rglob("data_gene_panel_*"),
                *(Path(name).expanduser() for name in panel_files),
            ],
            panel_files,
            genes,
        )
        matrix = find_data_file(
            "data_gene_panel_matrix.txt", "genetic_alteration_type", "GENE_PANEL_MATRIX"
        )
        assigned = (
            _read_table(matrix).rename(columns=str.lower).set_index("sample_id")
            if matrix
            else pd.DataFrame()
        )
        case_lists = _read_case_lists(directory, "cases_sequenced*")

        def compute_coverage(profile: str, samples: Collection[str]) -> pd.DataFrame:
            panel = assigned.get(profile, pd.Series()).reindex(patient.index).fillna("WXS")
            # NA means no panel: a whole exome, if a case list says that it was sequenced.
            known = panel.index.isin(samples) & (
                (panel != "NA") | bool(case_lists) | (profile != "mutations")
            )
            columns = {
                gene: known & np.array([gene in panels.get(name, [gene]) for name in panel])
                for gene in genes
            }
            return pd.DataFrame(columns, patient.index, genes, dtype=bool)

        calls = pd.DataFrame(0.0, patient.index, genes)
        for sample, gene in _read_mutations(mutations, genes):
            if sample in calls.index:
                calls.loc[sample, gene] = 1.0
        sequenced = (case_lists[0] if case_lists else patient.index) if mutations else []
        cna_samples = next(iter(_read_case_lists(directory, "cases_cna.*")), [])
        numbers = _read_copy_numbers(copies, genes, cna_samples).reindex(
            patient.index, columns=genes
        )
        unknown = (
            set(assigned.get("mutations", [])) - panels.keys() - _UNTARGETED_PANELS - {"NA", ""}
        )
        return Profiles(
            next((meta["name"] for meta in metas if "name" in meta), path.name),
            patient,
            calls.where(compute_coverage("mutations", sequenced) | (calls == 1)),
            numbers.where(compute_coverage("cna", patient.index) | (numbers.abs() == 2)),
            sorted(unknown),
        )


@contextmanager
def _open_study_directory(path: Path) -> Iterator[Path]:
    with open_as_directory(path, lambda name: name.lower().startswith(_FILE_PREFIXES)) as directory:
        sheets = [] if path.is_dir() else sorted(directory.rglob("data_clinical*"))
        yield sheets[0].parent if sheets else directory


def _map_symbols(symbols: Iterable[str], genes: Sequence[str]) -> pd.Index:
    return pd.Index(map_gene_symbols(map(normalise_gene_symbol, symbols), genes), dtype=str)


def _read_key_values(path: Path) -> dict[str, str]:
    pairs = (line.partition(":") for line in read_lines(path))
    return {key.strip(): value.strip() for key, _, value in pairs}


def _read_case_lists(directory: Path, pattern: str) -> list[list[str]]:
    paths = sorted(directory.glob(f"case_lists/{pattern}"))
    return [_read_key_values(path).get("case_list_ids", "").split() for path in paths]


def _read_table(
    path: Path, columns: Collection[str] = (), optional_columns: Collection[str] = ()
) -> pd.DataFrame:
    """Read `columns` and any of `optional_columns` as text; all columns if `columns` is empty."""
    with open_bytes(path) as stream:
        # A # elsewhere on a line is data, so pandas' own comment option would cut rows short.
        comment_line_count = next(
            (index for index, line in enumerate(stream) if not line.startswith(b"#")), 0
        )
    options: dict[str, Any] = {
        "dtype": str,
        "na_filter": False,
        "quoting": csv.QUOTE_NONE,
        "encoding_errors": "replace",
    }
    with open_bytes(path) as stream:
        try:
            table = pd.read_csv(
                stream,
                sep="\t",
                skiprows=comment_line_count,
                usecols=lambda name: not columns or name in columns or name in optional_columns,
                index_col=False,
                **options,
            )
        except ValueError as error:
            raise InputError(
                f"{path.name} is not in cBioPortal's format: {error}. Download the study again."
            ) from None
    if missing_columns := [name for name in columns if name not in table]:
        raise InputError(
            f"{path.name} is not in cBioPortal's format: it lacks the columns "
            f"{format_list(missing_columns)}. Download the study again."
        )
    return table


def _read_panels(
    paths: list[Path], required: Sequence[str], genes: Sequence[str]
) -> dict[str, set[str]]:
    panels = {}
    for index, path in enumerate(paths):
        content = _read_key_values(path)
        if "stable_id" in content and "gene_list" in content:
            panels[content["stable_id"]] = set(_map_symbols(content["gene_list"].split(), genes))
        elif index >= len(paths) - len(required):
            raise InputError(
                f"{path} is not a gene panel: it needs the lines 'stable_id: NAME' and 'gene_list: "
                "GENES'. Add them, or remove the file from `alterations.panels`."
            )
    return panels


def _resolve_genes(table: pd.DataFrame, genes: Sequence[str], path: Path) -> pd.Index:
    """Return each row's gene, by its Hugo_Symbol if that is known and else its Entrez_Gene_Id."""
    if not table.columns.isin(_GENE_COLUMNS).any():
        raise InputError(
            f"{path.name} has neither of the columns {format_list(_GENE_COLUMNS)}. "
            "Download the study again."
        )
    symbols, entrez_ids = (table.get(name, pd.Series("", table.index)) for name in _GENE_COLUMNS)
    # `find_approved_symbols` resolves LOC<id> as an Entrez ID, without testing that it is one.
    entrez_names = "LOC" + entrez_ids
    symbols_by_id = entrez_names.map(find_approved_symbols(set(entrez_names)))
    is_known = symbols.isin([*find_approved_symbols(set(symbols)), *genes])
    return _map_symbols(symbols.where(is_known | symbols_by_id.isna(), symbols_by_id), genes)


def _read_mutations(path: Path | None, genes: Sequence[str]) -> list[tuple[str, str]]:
    if not path:
        return []
    table = _read_table(
        path,
        ["Tumor_Sample_Barcode", "Variant_Classification"],
        [*_GENE_COLUMNS, *_REJECTED_STATUSES],
    )
    for column in table.columns.intersection(list(_REJECTED_STATUSES)):
        table = table[~table[column].str.lower().isin(_REJECTED_STATUSES[column])]
    gene = table["Hugo_Symbol"] = _resolve_genes(table, genes, path)
    kind = table["Variant_Classification"]
    table = table[
        gene.isin(genes) & (~kind.isin(_SILENT_VARIANTS) | (gene == "TERT") & (kind == "5'Flank"))
    ]
    return list(zip(table["Tumor_Sample_Barcode"], table["Hugo_Symbol"], strict=True))


def _read_copy_numbers(
    path: Path | None, genes: Sequence[str], profiled_samples: Sequence[str]
) -> pd.DataFrame:
    """Return the calls as samples by genes, from a file in the wide or the long format."""
    if not path:
        return pd.DataFrame(dtype=float)
    table = _read_table(path)
    table = table.set_index(_resolve_genes(table, genes, path))
    if {"sample_id", "value"} <= set(table.columns.str.lower()):
        cells = _reshape_long_calls(table.rename(columns=str.lower), genes, profiled_samples)
    else:
        cells = table[table.index.isin(genes) & ~table.index.duplicated()].T
    calls = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    return calls.replace(_PARTIAL_DELETION, _DEEP_DELETION)


def _reshape_long_calls(
    table: pd.DataFrame, genes: Sequence[str], profiled_samples: Sequence[str]
) -> pd.DataFrame:
    """Return the values of `table`, which is indexed by gene, as samples by genes.

    A file may list alterations only. Unless it has every pair of its genes and samples and some
    unaltered calls, an unlisted pair of a profiled sample is therefore 0.
    """
    values = table.set_index("sample_id", append=True)["value"]
    values = values[~values.index.duplicated()]
    samples = pd.Index(table["sample_id"].unique())
    is_complete = len(values) == table.index.nunique() * len(samples) and (values == "0").any()
    cells = values[values.index.isin(genes, level=0)].unstack(0)
    if is_complete:
        return cells
    return cells.reindex(samples.union(profiled_samples), columns=genes).astype(object).fillna("0")
