"""`sigmeta run`: Snakemake on the installed workflow, with defaults and output for a person."""

import os
import re
import sys
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import typer
lazy from platformdirs import user_cache_path
lazy from snakemake.cli import main as snakemake_main

from sigmeta.runtime import SNAKEFILE
from sigmeta.runtime.invocation import is_read_only_invocation
from sigmeta.utils.install import ROOT
lazy from sigmeta.cli.console import Console
lazy from sigmeta.config.load import read_yaml
lazy from sigmeta.runtime.fork_server import start_fork_server

_MIN_FREE_BYTES = 2**19
_DEFAULT_CONFIG = "config.yaml"
_PROFILE_DIRECTORY = ROOT / "workflow/profiles"


def run(
    context: typer.Context,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Snakemake's output.")] = False,
) -> None:
    """Run config.yaml in this directory on all cores, or with no config the synthetic example.

    It takes any of Snakemake's options, such as --cores N, --configfile FILE and --dry-run.
    --profile takes local, slurm or generic.
    """
    arguments = sys.argv[sys.argv.index("run") + 1 :] if "--" in sys.argv else context.args
    sys.argv[1:] = _add_default_options([word for word in arguments if word != "--verbose"])
    _check_directories()
    if is_read_only_invocation(arguments):
        sys.exit(_run_snakemake())
    console = Console(verbose)
    start_fork_server()
    sys.exit(console.finish_run(_run_snakemake()))


def _add_default_options(arguments: list[str]) -> list[str]:
    def has_option(pattern: str) -> bool:
        return any(re.match(pattern, argument) for argument in arguments)

    defaults = []
    if Path(_DEFAULT_CONFIG).exists() and not has_option("--configfile|--directory|-d"):
        defaults += ["--configfile", _DEFAULT_CONFIG]
    has_executor = has_option("--cores|-c|--jobs|-j|--profile|--executor|-e")
    if not has_executor and "SNAKEMAKE_PROFILE" not in os.environ:
        defaults += ["--cores", "all"]
    # The default profile has these options too, but a user's workflow profile would replace it.
    defaults += ["--force-use-threads", "--rerun-incomplete", "--scheduler", "greedy"]
    defaults += ["--snakefile", SNAKEFILE]
    # Snakemake reads the config first, and its errors do not name the line.
    for option, value in pairwise([*defaults, *arguments]):
        if option in {"--configfile", "--configfiles"}:
            read_yaml(value)
    profiles = {path.name: str(path) for path in _PROFILE_DIRECTORY.iterdir()}
    return defaults + [
        profiles.get(value, value) if option == "--profile" and not Path(value).is_dir() else value
        for option, value in pairwise(["", *arguments])
    ]


def _run_snakemake() -> int | str | None:
    try:
        return snakemake_main()
    except SystemExit as system_exit:
        return system_exit.code
    except KeyboardInterrupt:
        return "Stopped. The same command goes on from here."


def _check_directories() -> None:
    """Snakemake gives a traceback for a directory that it cannot write to."""
    state_directory = Path(".snakemake").resolve()
    _check_writable(state_directory)
    try:
        _check_writable(user_cache_path("snakemake"))
    except OSError, RuntimeError:
        os.environ |= {
            "XDG_CACHE_HOME": str(state_directory / "cache"),
            "MPLCONFIGDIR": str(state_directory / "matplotlib"),
        }


def _check_writable(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryFile(dir=directory) as file:
            file.write(bytes(_MIN_FREE_BYTES))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(directory)) from None
