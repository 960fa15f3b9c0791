from sigmeta.cohorts.published import read_signatures
from sigmeta.evaluation.assembly import assemble_study
from sigmeta.outcomes import make_outcome
from sigmeta.runtime.job import get_current_job, load_pickle, load_pickled_lists, save_pickle

job = get_current_job()
outcome = make_outcome(job.params.outcome)
study, duplicates = assemble_study(
    load_pickled_lists(job.input.cohorts),
    outcome=outcome,
    gene_sets=next(map(load_pickle, job.input.gene_sets), None),
    signatures=read_signatures(job.params.signatures, outcome),
    **job.params.settings,
)
save_pickle(study, job.output.study)
save_pickle(duplicates, job.output.duplicates)
