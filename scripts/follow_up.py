from sigmeta.follow_up.run import run_follow_up
from sigmeta.formats.write import write_result_tables
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
inputs = map(load_pickle, (job.input.summary, job.input.study, job.input.source))
part = run_follow_up(job.wildcards.part, *inputs, **job.params.settings)
save_pickle(part, job.output.part)
write_result_tables({job.wildcards.part: part.table}, job.result_directory)
