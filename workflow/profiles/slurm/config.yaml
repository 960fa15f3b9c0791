# Needs the "cluster" extra. Name your queue with --default-resources slurm_partition=NAME.
executor: slurm
slurm-init-seconds-before-status-checks: 10 # most jobs take seconds
jobs: 100
cores: 2 # the most that one submission asks for; --cores 8 suits a large study
local-cores: 2 # downloads run on the submitting machine, where the network is
retries: 2 # each with twice the memory
latency-wait: 60
# Jobs of a few seconds share one submission.
groups:
  - load_cohort=reading
  - write_synthetic_cohort=writing
  - export_training_data=views
  - make_view=views
  - make_splits=checking
  - audit_study=checking
  - draw_figures=report
  - write_report=report
  - build_paper_table=artifacts
  - draw_paper_figure=artifacts
group-components:
  - reading=2
  - writing=4
  - views=4
  - checking=2
  - artifacts=8
