# Needs the "cluster" extra, and the command that submits a script to your scheduler:
#   --cluster-generic-submit-cmd "qsub -l ncpus={threads},mem={resources.mem_mb}M,walltime={resources.runtime}:00"
executor: cluster-generic
jobscript: jobscript.sh # by which a job that the scheduler killed is noticed, and retried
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
