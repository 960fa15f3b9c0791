from sigmeta.follow_up.cbioportal import find_study
from sigmeta.runtime.job import get_current_job, save_pickle
from sigmeta.runtime.paths import DOWNLOAD_DIRECTORY

job = get_current_job()
save_pickle(find_study(cache=DOWNLOAD_DIRECTORY, **job.params.settings), job.output.path)
