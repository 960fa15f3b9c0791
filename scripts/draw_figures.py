import shutil

from sigmeta.reporting.figures.study import draw_figures
from sigmeta.runtime.job import get_current_job, load_pickle

job = get_current_job()
directory = job.result_directory / "figures"
draw_figures(load_pickle(job.input.summary), directory, job.threads)
shutil.copytree(directory, job.output.figures, dirs_exist_ok=True)  # for Snakemake's --report
