from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import iter_block_splits, make_splits
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
engine = Engine(load_pickle(job.input.study), **job.params.settings)
splits = make_splits(engine.study, **job.params.splitting)
block = iter_block_splits(splits, int(job.wildcards.block), job.params.job_count)
save_pickle(engine.evaluate_splits(block), job.output.results)
