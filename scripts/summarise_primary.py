from sigmeta.evaluation.summary import summarise_study
from sigmeta.runtime.job import get_current_job, load_summary_inputs, save_pickle

job = get_current_job()
summary = summarise_study(**load_summary_inputs(job.input), methods=job.params.methods)
save_pickle(summary, job.output.summary)
