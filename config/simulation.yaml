# Tables 1 and 2 of the DA-DSL-L2 paper from a few replicates, with no download. See docs/papers.md.
# The other settings are those of paper.yaml.
seed: 1
papers: [da_dsl_l2]

simulation:
  scenarios: [1, 2, 3, 4]
  rho: [0.3, 0.6, 0.9]
  replicates: 3
  labels: [literal, centred]
  tuning: accuracy
  cutoff: model
