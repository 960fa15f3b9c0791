from pathlib import Path

from sigmeta.cohorts.load import load_cohorts
from sigmeta.outcomes import make_outcome
from sigmeta.runtime.job import get_current_job, save_pickle
from sigmeta.sources.fetch import CohortFiles

job = get_current_job()
files = CohortFiles.model_validate_json(Path(job.input.sources).read_bytes())
save_pickle(
    load_cohorts(files=files, outcome=make_outcome(job.params.outcome), **job.params.settings),
    job.output.cohorts,
)
