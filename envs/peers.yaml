# The programs that tests/benchmarks and tests/reference compare us with.
# Bioconductor's sva and limma are not on conda-forge: Debian has r-bioc-sva and r-bioc-limma.
channels:
  - conda-forge
dependencies:
  - r-glmnet
  - r-grpreg
  - r-metafor
  - r-pamr
  - r-survival
  - python=3.11 # as the peers were timed; sigmeta calls them as subprocesses
  - scikit-survival
  - pip
  - pip:
      - adelie==1.1.52
      - lifelines==0.30.3
