from sigmeta.config.simulation import parse_replicate_block
from sigmeta.evaluation.permutations import run_permutations
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
study, numbers = load_pickle(job.input.study), parse_replicate_block(job.wildcards.numbers)
save_pickle(run_permutations(study, numbers, **job.params.settings), job.output.table)
