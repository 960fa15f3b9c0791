"""What the fork server holds in memory. Importing this module loads it."""

import gc
import os
from importlib import import_module

_MODULES = [
    "sigmeta.runtime.fork_server",
    "sigmeta.cohorts.load",
    "sigmeta.evaluation.assembly",
    "sigmeta.evaluation.engine",
    "sigmeta.evaluation.merged_data",
    "sigmeta.estimators.data_shared",
    "sigmeta.model.serialisation",
    "sigmeta.reporting.figures.study",
    "sigmeta.reporting.study_page",
    "matplotlib.backends.backend_pdf",
    "fontTools.subset",
]

# A process with a running thread cannot be forked safely, and pyarrow's allocator starts one.
os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
# A job sets its own count. By default, OpenBLAS would start a spinning thread for each core in it.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.disable()  # imports allocate many objects and no garbage
for name in _MODULES:
    import_module(name)
import_module("sigmeta.formats.hgnc").get_known_symbols()
import_module("sigmeta.training.warm_up").load_kernels()
gc.freeze()
gc.enable()
