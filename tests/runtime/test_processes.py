"""The signal handler and environment that the runtime sets, each in a new interpreter."""

import subprocess
import sys

TERMINATION_PROGRAM = """
import signal, threading
from types import SimpleNamespace
from sigmeta.runtime.hooks import start_jobs

lock, terminated = threading.Lock(), threading.Event()

def exit_gracefully(*arguments):  # as in Snakemake's scheduler
    with lock:
        terminated.set()

signal.signal(signal.SIGTERM, exit_gracefully)
start_jobs(
    SimpleNamespace(executor_settings=None, execution_settings=SimpleNamespace(latency_wait=0))
)
with lock:
    signal.raise_signal(signal.SIGTERM)
print(terminated.wait())
"""
THREAD_COUNT_PROGRAM = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "2"

import sigmeta.runtime.preload
from threadpoolctl import threadpool_info
from sigmeta.utils.threads import set_blas_thread_count

def get_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

server_counts = get_thread_counts()
set_blas_thread_count(3)
print(server_counts, get_thread_counts())
"""
TUNABLES_PROGRAM = """
import multiprocessing, os
from sigmeta.runtime.fork_server import start_fork_server

os.environ.pop("GLIBC_TUNABLES", None)
start_fork_server()
with multiprocessing.get_context("forkserver").Pool(1) as pool:
    print("hugetlb=1" in pool.apply(os.getenv, ["GLIBC_TUNABLES"]), os.getenv("GLIBC_TUNABLES"))
"""


def run_program(source):
    return subprocess.check_output([sys.executable, "-c", source], text=True, timeout=300).strip()


def test_sigterm_is_handled_while_scheduler_holds_its_lock():
    assert run_program(TERMINATION_PROGRAM) == "True"


def test_job_can_raise_thread_count_of_single_threaded_fork_server():
    assert run_program(THREAD_COUNT_PROGRAM) == "{1} {3}"


def test_malloc_tunables_reach_only_fork_server():
    assert run_program(TUNABLES_PROGRAM) == "True None"
