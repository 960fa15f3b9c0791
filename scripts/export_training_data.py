from sigmeta.evaluation.merged_data import export_training_data
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
embedding = export_training_data(
    load_pickle(job.input.study), job.output.matrix, job.output.samples
)
save_pickle(("before", embedding), job.output.embedding)
