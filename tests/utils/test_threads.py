import threading

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sigmeta import SignatureModel
from sigmeta.utils import threads
from tests.factories import make_synthetic_study

LARGE = 10**9


def get_blas_thread_counts():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_parallel_map_preserves_order_and_restores_blas_threads():
    barrier = threading.Barrier(2, timeout=30)

    def record_thread_state(item):
        barrier.wait()
        inner = threads.map_parallel(lambda _: threading.get_ident(), range(3), LARGE)
        return item, get_blas_thread_counts(), set(inner) == {threading.get_ident()}

    with threadpool_limits(2):
        assert threads.map_parallel(record_thread_state, range(4), LARGE) == [
            (item, {1}, True) for item in range(4)
        ]
        with pytest.raises(ZeroDivisionError):
            threads.map_parallel(lambda item: 1 / item, range(2), LARGE)
        assert get_blas_thread_counts() == {2}


def test_overlapping_fits_restore_blas_threads():
    first, second = threads.limit_blas_threads(), threads.limit_blas_threads()
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}


def test_single_thread_limit_is_respected():
    with threadpool_limits(1):
        used = threads.map_parallel(lambda _: threading.get_ident(), range(4), LARGE)
    assert set(used) == {threading.get_ident()}


def test_results_are_independent_of_thread_count():
    study, models = make_synthetic_study((70, 60, 50), genes=6000), []
    for count in (1, 3):
        with threadpool_limits(count):
            model = SignatureModel().fit(study.X, study.samples["label"], study.cohorts)
            models.append((model.signature_, model.predict_proba(study.X[:40])))
    (signature, probabilities), (other_signature, other_probabilities) = models
    assert study.X.size > threads._MIN_PARALLEL_ENTRY_COUNT and len(signature) > 5
    pd.testing.assert_frame_equal(signature, other_signature, check_exact=True)
    np.testing.assert_array_equal(probabilities, other_probabilities)
