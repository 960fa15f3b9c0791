"""What the Snakemake rules call: planning, running jobs and publishing their results."""

from sigmeta.utils.install import ROOT

SNAKEFILE = str(ROOT / "workflow/Snakefile")  # for the `module` directive of another workflow
