from sigmeta.evaluation.meta_analysis.analysis import analyse_study
from sigmeta.formats.write import write_table
from sigmeta.runtime.job import get_current_job, load_pickle, load_pickled_lists, save_pickle

job = get_current_job()
result = analyse_study(
    load_pickle(job.input.study),
    load_pickled_lists(job.input.cohorts),
    next(map(load_pickle, job.input.gene_sets), None),
)
save_pickle(result, job.output.result)
for name, table in result.files.items():
    write_table(table, job.result_directory / f"{name}.tsv")
