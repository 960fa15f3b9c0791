"""What a Snakemake command line asks for."""

import re
from collections.abc import Sequence

_READ_ONLY_OPTION = re.compile(
    r"--(unlock|dag|\w+graph|d3dag|(detailed-)?summary|lint|list|dry-?run|version|help|delete-|clean"
    r"|archive|containerize|print-compilation)"
    r"|-[fFkp]*[nlSDhv]"  # after other flags only: in -call, "all" is the value of -c
)


def is_read_only_invocation(arguments: Sequence[str]) -> bool:
    """Whether Snakemake's options ask for something other than running jobs."""
    writes_report = any(argument.startswith("--report") for argument in arguments)
    return any(map(_READ_ONLY_OPTION.match, arguments)) or (
        writes_report and "--report-after-run" not in arguments
    )
