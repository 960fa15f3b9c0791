include: "workflow/Snakefile"


# An included file's first rule is not the default target on its own.
workflow.default_target = "all"
