from sigmeta.runtime.job import get_current_job
from sigmeta.runtime.paths import DOWNLOAD_DIRECTORY
from sigmeta.sources.classics import read_dataset, write_dataset

job = get_current_job()
tables = read_dataset(job.wildcards.name, cache=DOWNLOAD_DIRECTORY, **job.params.settings)
write_dataset(tables, job.result_directory / "expression.tsv", job.result_directory / "samples.tsv")
