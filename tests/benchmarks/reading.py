"""Time the series matrix reader against pandas and GEOparse, each in a separate process.

    python tests/benchmarks/reading.py [--samples 300] [--probes 54675] [--directory DIR]

Times leave out imports and are the best of the repeats. Memory is the whole process's peak.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip

HEADER_LINES = 8


def write_files(directory, sample_count, probe_count, include_family):
    """Write random values as a series matrix and, if `include_family`, as a SOFT family file."""
    rng = np.random.default_rng(1)
    # Drawing cells from a pool of strings is fast, and they compress as poorly as real values.
    pool = np.array([b"%.6f" % value for value in rng.gamma(9, 0.8, 2**20)], dtype=object)
    ids = [b"%d_at" % (1000 + probe) for probe in range(probe_count)]
    names = [f"GSM{100000 + sample}" for sample in range(sample_count)]
    pool_indices = rng.integers(len(pool), size=(probe_count, sample_count), dtype=np.int32)
    lines = {
        "title": [f"biopsy {name}" for name in names],
        "geo_accession": names,
        "source_name_ch1": ["colon"] * sample_count,
        "characteristics_ch1": [
            f"tissue: {'tumour' if i % 2 else 'normal'}" for i in range(sample_count)
        ],
        "description": [f"age: {40 + i % 50}; patient: {i // 2}" for i in range(sample_count)],
        "platform_id": ["GPL570"] * sample_count,
    }

    def format_quoted_line(first_cell, cells):
        return "\t".join([first_cell, *(f'"{cell}"' for cell in cells)]).encode() + b"\n"

    with igzip.open(directory / f"matrix-{sample_count}.txt.gz", "wb", 3) as file:
        file.write(b'!Series_title\t"A benchmark"\n')
        file.writelines(format_quoted_line(f"!Sample_{key}", cells) for key, cells in lines.items())
        file.write(b"!series_matrix_table_begin\n" + format_quoted_line('"ID_REF"', names))
        for name, row in zip(ids, pool_indices, strict=True):
            file.write(b'"%s"\t%s\n' % (name, b"\t".join(pool[row])))
        file.write(b"!series_matrix_table_end\n")
    if include_family:
        with igzip.open(directory / "GSE1_family.soft.gz", "wb", 3) as file:
            file.write(b"^SERIES = GSE1\n!Series_title = A benchmark\n")
            for sample_index, name in enumerate(names):
                metadata_lines = "".join(
                    f"!Sample_{key} = {cells[sample_index]}\n" for key, cells in lines.items()
                )
                file.write(f"^SAMPLE = {name}\n{metadata_lines}#ID_REF =\n#VALUE = RMA\n".encode())
                rows = b"\n".join(
                    map(b"\t".join, zip(ids, pool[pool_indices[:, sample_index]], strict=True))
                )
                file.write(b"!sample_table_begin\nID_REF\tVALUE\n%s\n!sample_table_end\n" % rows)


def import_reader(name):
    """Import the reader `name`, and return a function that maps a path to its values."""
    if name == "pandas":
        return lambda path: pd.read_csv(path, sep="\t", skiprows=HEADER_LINES, index_col=0)
    if name == "GEOparse":
        import GEOparse

        return lambda path: GEOparse.get_GEO(filepath=str(path), silent=True).pivot_samples("VALUE")
    from sigmeta.formats.read import read_datasets

    return lambda path: read_datasets([path])[0].values


def measure_reader(name, path):
    read = import_reader(name)
    start = time.perf_counter()
    values = read(Path(path))
    seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(json.dumps([seconds, megabytes, float(np.nansum(values.to_numpy()))]))


def run_child_process(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def compare_readers(directory, sample_count, probe_count):
    for size in (sample_count, 10 * sample_count):
        if not (directory / f"matrix-{size}.txt.gz").exists():
            # A child inherits its parent's peak memory, so the parent holds no data.
            run_child_process("--write", "--directory", directory, "--samples", size,
                              "--probes", probe_count,
                              *(["--family"] if size == sample_count else []))  # fmt: skip
    matrix, family = directory / f"matrix-{sample_count}.txt.gz", directory / "GSE1_family.soft.gz"
    runs = [
        ("sigmeta", matrix, 3),
        ("pandas", matrix, 3),
        ("GEOparse", family, 1),
        ("sigmeta", family, 1),
        ("sigmeta", directory / f"matrix-{10 * sample_count}.txt.gz", 2),
    ]
    results = [
        min(json.loads(run_child_process("--measure", name, path)) for _ in range(repeats))
        for name, path, repeats in runs
    ]
    sigmeta_result = results[0]
    assert np.allclose([total for _, _, total in results[:-1]], sigmeta_result[2], rtol=1e-10)
    print("reader\tfile\tseconds\tpeak MB\ttime over first\tmemory over first")
    for (name, path, _), (seconds, megabytes, _) in zip(runs, results, strict=True):
        ratios = f"{seconds / sigmeta_result[0]:.1f}\t{megabytes / sigmeta_result[1]:.1f}"
        print(f"{name}\t{path.name}\t{seconds:.2f}\t{megabytes:.0f}\t{ratios}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--probes", type=int, default=54675)
    parser.add_argument("--directory", type=Path, help="keep the files here between runs")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--write", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--family", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure_reader(*options.measure)
    elif options.write:
        write_files(options.directory, options.samples, options.probes, options.family)
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            compare_readers(
                options.directory or Path(temporary_directory), options.samples, options.probes
            )
