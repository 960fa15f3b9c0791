from dataclasses import replace

from sigmeta.config.follow_up import SUBGROUP_TABLES
from sigmeta.follow_up.subgroup import analyse_subgroup
from sigmeta.formats.write import write_result_tables
from sigmeta.runtime.job import get_current_job, load_pickle, load_pickled_lists, save_pickle

job = get_current_job()
validation = load_pickled_lists(job.input.validation)
part = analyse_subgroup(load_pickle(job.input.study), validation=validation, **job.params.settings)
save_pickle(replace(part, stand_in_for=job.params.stand_in_for), job.output.part)
extra_tables = {SUBGROUP_TABLES[name]: table for name, table in part.extra_tables.items()}
write_result_tables({"subgroup": part.table, **extra_tables}, job.result_directory)
