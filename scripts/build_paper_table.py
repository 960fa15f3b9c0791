from sigmeta.reproduction.artifacts import build_table
from sigmeta.runtime.job import get_current_job, load_pickle

job = get_current_job()
paper, artifact = job.wildcards.paper, job.wildcards.artifact
requirements = [load_pickle(path) for path in job.input.requirements]
build_table(paper, artifact, requirements, job.result_directory / f"{artifact}.tsv")
