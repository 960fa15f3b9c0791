import os
import subprocess
import sys

JOB = """
import numpy as np
from sigmeta.solvers.moments import compute_class_moments
print("ready", flush=True)
input()
X = np.array([[1.0, 0, 2], [3, 0, 0]])
print(compute_class_moments(X, np.zeros(2, int), np.arange(2), 1)[1].tolist())
print(sum(compute_class_moments.stats.cache_misses.values()))
"""


def run_concurrent_jobs(count, cache):
    """Return each job's output lines: its result and its compilation count."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    jobs = [subprocess.Popen([sys.executable, "-c", JOB], env=env, **options) for _ in range(count)]
    for job in jobs:
        assert job.stdout.readline() == "ready\n"
    for job in jobs:
        print(file=job.stdin, flush=True)
    return sorted(job.communicate(timeout=120)[0].splitlines() for job in jobs)


def test_only_one_concurrent_job_compiles(tmp_path):
    expected = "[[2.0, 0.0, 1.0]]"
    assert run_concurrent_jobs(4, tmp_path) == [[expected, "0"]] * 3 + [[expected, "1"]]


def test_uncreatable_cache_directory_is_not_fatal(tmp_path):
    (tmp_path / "file").touch()
    assert run_concurrent_jobs(1, tmp_path / "file/cache") == [["[[2.0, 0.0, 1.0]]", "1"]]


def test_forked_process_can_load_kernel():
    code = """
import multiprocessing, numpy as np
from sigmeta.preprocessing.moments import Moments
Moments.compute_moments(np.eye(2))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(Moments.compute_moments, [np.eye(2, dtype="f4")]).mean.tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[[0.5, 0.5]]\n"


def test_xpn_is_identical_when_compiled_and_when_loaded_from_the_cache(tmp_path):
    code = """
import hashlib, numpy as np
from sigmeta.preprocessing.normalisers.xpn import XPN
X = np.random.default_rng(0).normal(8, 1, (60, 400))
print(hashlib.sha256(XPN(random_state=0).fit_transform(X, cohorts=np.arange(60) % 2)).hexdigest())
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiled, loaded = (
        subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2)
    )
    assert compiled == loaded
