from pathlib import Path

from sigmeta.evaluation.summary import summarise_study
from sigmeta.formats.write import write_result_tables
from sigmeta.runtime.job import get_current_job, load_summary_inputs, save_pickle

job = get_current_job()
summary = summarise_study(**load_summary_inputs(job.input), **job.params.settings)
save_pickle(summary, job.output.summary)
write_result_tables(summary.files, job.result_directory)
Path(job.output.signature).mkdir(exist_ok=True)  # for Snakemake's --report
write_result_tables({"signature": summary.tables.signature}, Path(job.output.signature))
