from sigmeta.config.simulation import parse_replicate_block
from sigmeta.reproduction.simulations.centroid_simulation import run_design
from sigmeta.runtime.job import get_current_job, save_pickle

job = get_current_job()
numbers = parse_replicate_block(job.wildcards.numbers)
save_pickle(run_design(job.wildcards.design, numbers, job.params.seed), job.output.runs)
