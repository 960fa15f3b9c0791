from sigmeta.evaluation.merged_data import export_view
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
study, name = load_pickle(job.input.study), job.wildcards.view
embedding = export_view(study, name, job.output.matrix, **job.params.settings)
save_pickle((name, embedding), job.output.embedding)
