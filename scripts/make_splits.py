from sigmeta.evaluation.splits import make_splits, tabulate_splits
from sigmeta.formats.write import write_table
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
study = load_pickle(job.input.study)
splits = make_splits(study, **job.params.settings)
save_pickle(splits, job.output.splits)
write_table(tabulate_splits(splits, study), job.output.table)
