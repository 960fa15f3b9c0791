from sigmeta.reproduction.artifacts import build_figure
from sigmeta.runtime.job import get_current_job, load_pickle

job = get_current_job()
paper, artifact = job.wildcards.paper, job.wildcards.artifact
requirements = [load_pickle(path) for path in job.input.requirements]
path = job.result_directory / f"{artifact}.png"
build_figure(paper, artifact, requirements, path, job.params.seed)
