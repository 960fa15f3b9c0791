"""The four papers' tables and figures.

Each paper has a module, whose `ARTIFACT_BUILDERS` maps artifact names to functions. The docstrings
of the module and of those functions are output: the first line is a title on the paper's HTML page,
and the rest is the introduction or caption.
"""
