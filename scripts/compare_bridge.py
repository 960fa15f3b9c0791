from sigmeta.reproduction.simulations.bridge_comparison import compare_bridge_methods
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
save_pickle(
    compare_bridge_methods(load_pickle(job.input.study), **job.params.settings),
    job.output.comparison,
)
