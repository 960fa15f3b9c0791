from sigmeta.formats.write import write_table
from sigmeta.reproduction.simulations.simulation import summarise_simulation
from sigmeta.runtime.job import get_current_job, load_pickle, save_pickle

job = get_current_job()
tables = summarise_simulation(map(load_pickle, job.input.blocks))
save_pickle(tables, job.output.tables)
for name, table in tables.items():
    write_table(table, job.result_directory / f"{name}.tsv")
