import pandas as pd

from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
save_pickle(pd.concat(map(load_pickle, job.input.runs)), job.output.runs)
