from sigmeta.evaluation.audits.study import audit_study
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
findings = audit_study(load_pickle(job.input.study), load_pickle(job.input.duplicates))
save_pickle(findings, job.output.findings)
