from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.merged_data import read_views
from sigmeta.evaluation.splits import make_final_split
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
engine = Engine(load_pickle(job.input.study), **job.params.settings)
save_pickle(
    engine.fit(make_final_split(engine.study), read_views(engine, job.input.views)), job.output.fits
)
