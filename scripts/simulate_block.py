from sigmeta.config.simulation import parse_replicate_block
from sigmeta.reproduction.simulations.simulation import run_replicates
from sigmeta.runtime.job import get_current_job, save_pickle

job = get_current_job()
table = run_replicates(
    scenario=int(job.wildcards.scenario),
    rho=float(job.wildcards.rho),
    replicate_numbers=parse_replicate_block(job.wildcards.numbers),
    **job.params.settings,
)
save_pickle(table, job.output.replicates)
