from sigmeta.evaluation.held_out import score_final_split
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
results = score_final_split(load_pickle(job.input.study), load_pickle(job.input.fits))
save_pickle(results, job.output.results)
