"""Time users' tables against pandas, each in a separate process, and the size limit errors.

    python -m tests.benchmarks.tables

The tables are synthetic. Times are the best of three, and memory is the peak above the imports.
"""

import gzip
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import timing  # first, since it limits NumPy to one thread

# isort: split
import numpy as np
import pandas as pd
import pyarrow.parquet  # noqa: F401  so that neither reader's cost includes it

from sigmeta.formats.read import read_datasets
from sigmeta.formats.stream import SizeLimitError

GENE_COUNT = 20_000
READERS = {
    "sigmeta": lambda path: read_datasets([path])[0].values,
    "pandas": lambda path: (
        pd.read_csv(path, index_col=0) if path.suffix == ".csv" else pd.read_parquet(path)
    ),
}
OVERSIZED_CONTENTS = {
    "rows": lambda: b"gene,a,b\n" + b"G,1,2\n" * 10_000_100,
    "rows of a series matrix": lambda: (
        b"!Series_title\tx\n!series_matrix_table_begin\nID\ta\n" + b"G\t1\n" * 10_000_100
    ),
    "rows of SOFT": lambda: b"^SAMPLE = a\n!sample_table_begin\n" + b"G\t1\n" * 10_002_000,
    "samples": lambda: b"sample,age,TP53\n" + b"".join(b"S%d,1,2\n" % n for n in range(200_100)),
    "unpacked bytes": lambda: (
        b"gene" + b",a" * 500 + b"\n" + (b"G" + b",1" * 500 + b"\n") * 300_000
    ),
    "bytes in one line": lambda: b"gene,a,b\nG,1,2\n" + b"7," * 140_000_000,
}


def read_memory_megabytes(status_field):
    status = Path("/proc/self/status").read_text()
    return int(status.split(status_field)[1].split()[0]) * 1024 / 1e6


def measure_reader(name, path):
    READERS[name](path.with_stem("small"))
    before = read_memory_megabytes("VmRSS:")
    total = READERS[name](path).to_numpy().sum()
    peak = read_memory_megabytes("VmHWM:") - before
    print(timing.time_call(lambda: READERS[name](path).shape)[0], peak, total)


def compare_readers(directory, sample_count):
    values = np.random.default_rng(1).gamma(9, 0.8, (GENE_COUNT, sample_count)).round(4)
    frame = pd.DataFrame(values).add_prefix("S").add_prefix("GENE", axis=0).rename_axis("gene")
    for layout, table in {"columns": frame, "rows": frame.T.rename_axis("sample")}.items():
        for suffix, write in {
            "csv": pd.DataFrame.to_csv,
            "parquet": pd.DataFrame.to_parquet,
        }.items():
            write(table, path := directory / f"table.{suffix}")
            write(table.iloc[:20, :20], path.with_stem("small"))
            sigmeta_result, pandas_result = (
                np.array(subprocess.check_output([*CHILD_COMMAND, name, path]).split(), float)
                for name in READERS
            )
            assert np.isclose(sigmeta_result[2], pandas_result[2])
            memory = (
                f"{sigmeta_result[1]:.0f} MB against {pandas_result[1]:.0f}, "
                f"for {values.nbytes / 1e6:.0f}."
            )
            timing.print_timing_comparison(
                f"{sample_count} samples in {layout}, {suffix}",
                sigmeta_result[0],
                pandas_result[0],
                "pandas",
                memory,
            )


def time_limit_errors(directory):
    for limit, make_content in OVERSIZED_CONTENTS.items():
        (path := directory / "large.gz").write_bytes(gzip.compress(make_content(), 6))
        start = time.perf_counter()
        with suppress(SizeLimitError):
            read_datasets([path])
            sys.exit(f"A file over the limit on {limit} raised no SizeLimitError.")
        print(f"Refused for its {limit} in {time.perf_counter() - start:.1f} s.", flush=True)


CHILD_COMMAND = [sys.executable, "-m", __spec__.name]
if __name__ == "__main__":
    if sys.argv[1:]:
        measure_reader(sys.argv[1], Path(sys.argv[2]))
    else:
        with TemporaryDirectory() as temporary_directory:
            for size in (100, 1000):
                compare_readers(Path(temporary_directory), size)
            time_limit_errors(Path(temporary_directory))
