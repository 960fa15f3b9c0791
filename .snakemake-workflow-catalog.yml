usage:
  mandatory-flags:
    desc: Install the package first, with `pip install .` in a clone, on Python 3.15 with a C compiler. With no --configfile the synthetic example runs.
    flags: --configfile config/config.yaml
  software-stack-deployment:
    conda: true
    singularity: false
    singularity+conda: false
  report: true
