# Snakemake applies this profile to every run, also beside --profile.
force-use-threads: true # a rule hands its script to the fork server, and starts no second Snakemake
scheduler: greedy # the default scheduler starts a solver at every turn
rerun-incomplete: true # the same command works after a kill
