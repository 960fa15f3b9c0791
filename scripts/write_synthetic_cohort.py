from pathlib import Path

from sigmeta.reproduction.simulations.synthetic import write_cohort
from sigmeta.runtime.job import get_current_job
from sigmeta.runtime.paths import SYNTHETIC_PATTERNS

job = get_current_job()
name = job.wildcards.name
file_names = (Path(pattern.format(name=name)).name for pattern in SYNTHETIC_PATTERNS.values())
write_cohort(name, *(job.result_directory / file_name for file_name in file_names))
