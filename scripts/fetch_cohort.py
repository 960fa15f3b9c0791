from sigmeta.runtime.job import get_current_job
from sigmeta.sources.fetch import fetch_cohort
from sigmeta.sources.local import GEO_CACHE
from sigmeta.utils.files import write_text

job = get_current_job()
files = fetch_cohort(cache=GEO_CACHE, **job.params.settings)
write_text(files.model_dump_json(indent=2), job.output.sources)
