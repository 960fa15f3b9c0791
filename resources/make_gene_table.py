"""Rebuild genes.tsv.gz from HGNC's complete set, or from a custom download with its columns.

    python resources/make_gene_table.py hgnc_complete_set_2026-07-07.txt 2026-07-07

Complete sets are under
https://storage.googleapis.com/public-download-files/hgnc/archive/archive/quarterly/tsv/
"""

import gzip
import sys
from pathlib import Path

import pandas as pd

COLUMNS = {
    "status": ["status", "Status"],
    "symbol": ["symbol", "Approved symbol"],
    "previous": ["prev_symbol", "Previous symbols"],
    "entrez": ["entrez_id", "NCBI Gene ID(supplied by NCBI)"],
    "ensembl": ["ensembl_gene_id", "Ensembl gene ID"],
}


def gene_table(source: str | Path, date: str) -> bytes:
    table = pd.read_csv(source, sep="\t", dtype=str, keep_default_na=False)
    table = table.rename(columns={own: name for name in COLUMNS for own in COLUMNS[name]})
    table = table.loc[table["status"] == "Approved", list(COLUMNS)[1:]].sort_values("symbol")
    table["previous"] = table["previous"].str.replace(", ", "|")
    credit = f"# From the HUGO Gene Nomenclature Committee, genenames.org (CC0), as of {date}.\n"
    text = credit + table.to_csv(sep="\t", index=False, lineterminator="\n")
    return gzip.compress(text.encode(), mtime=0)


if __name__ == "__main__":
    Path(__file__).with_name("genes.tsv.gz").write_bytes(gene_table(*sys.argv[1:]))
