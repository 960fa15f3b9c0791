"""Single-threaded timing of sigmeta and R on the same arrays. Import it before NumPy."""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import platform
import subprocess
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

_R_PREAMBLE = """
input <- function(name, rows = NULL) {
  x <- readBin(name, "double", file.size(name) / 8)
  if (!is.null(rows)) dim(x) <- c(rows, length(x) / rows)
  x
}
output <- function(name, x) writeBin(as.double(x), paste0(name, ".out"))
timed <- function(name, call, times = 1) {
  output(name, min(replicate(times, system.time(value <<- call())[["elapsed"]])))
  value
}
peak_mb <- function()
  as.numeric(gsub("\\\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
"""


def time_call(call, times=3):
    """Return the minimum duration in seconds of `times` calls, and the last result."""
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def run_peer(command, **arrays):
    """Run `command` in a directory of column-major `arrays`, and read its *.out files."""
    with TemporaryDirectory() as directory:
        for name, array in arrays.items():
            np.asarray(array, float).ravel("F").tofile(Path(directory, name))
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        return {path.stem: np.fromfile(path).squeeze() for path in Path(directory).glob("*.out")}


def run_r(code, rscript="Rscript", **arrays):
    with TemporaryDirectory() as directory:
        Path(directory, "peer.R").write_text(_R_PREAMBLE + code)
        return run_peer([rscript, Path(directory, "peer.R")], **arrays)


@cache
def print_processor_name():
    """Print the processor's name, once for each run."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        print(platform.platform())
        return
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in fields}
    print(
        f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']}), "
        f"{os.cpu_count()} cores, with{'' if 'avx512f' in cpu['flags'] else 'out'} AVX-512. "
        f"Numba compiles for {os.environ.get('NUMBA_CPU_NAME', 'this processor')}."
    )


def print_timing_comparison(task_name, sigmeta_seconds, peer_seconds, peer_name, extra=""):
    print_processor_name()
    print(
        f"{task_name}: {sigmeta_seconds:.3g} s against {peer_name}'s {peer_seconds:.3g} s, "
        f"{peer_seconds / sigmeta_seconds:.3g} times as fast. {extra}",
        flush=True,
    )
