from sigmeta.cohorts.gene_sets import load_gene_sets
from sigmeta.runtime.job import get_current_job, save_pickle
from sigmeta.runtime.paths import DOWNLOAD_DIRECTORY

job = get_current_job()
save_pickle(
    load_gene_sets(cache_directory=DOWNLOAD_DIRECTORY, **job.params.settings), job.output.sets
)
