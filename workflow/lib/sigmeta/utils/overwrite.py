"""Protection of users' files from being replaced by an output."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from sigmeta.utils.errors import InputError
from sigmeta.utils.files import write_text


def require_replaceable(
    output: Path,
    inputs: Iterable[Path | None],
    force: bool,
    is_previous_output: Callable[[Path], bool] | None = None,
) -> None:
    """Raise `InputError` unless a command may write the file `output`.

    An existing file is replaced only with `force` or if `is_previous_output` accepts it, and never
    if it is one of `inputs`.
    """
    if output.is_dir():
        raise InputError(f"{output} is a directory, and the output is a file. Change --output.")
    if not output.exists():
        return
    if any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is one of the inputs. Change --output.")
    if not (force or (is_previous_output and is_previous_output(output))):
        reason = ", and is not an unedited output of this command" * bool(is_previous_output)
        raise InputError(f"{output} exists{reason}. Change --output, or add --force to replace it.")


def read_manifest(path: Path) -> dict[str, str]:
    """Return the SHA-256 of each written file, by relative path.

    A missing manifest or a damaged line lists nothing, and no entry leaves its directory.
    """
    with suppress(OSError, ValueError):
        lines = path.read_text("utf-8").splitlines()
        entries = (line.split("  ", 1) for line in lines if "  " in line)
        return {
            name: digest
            for digest, name in entries
            if not PurePath(name).is_absolute() and ".." not in PurePath(name).parts
        }
    return {}


def write_manifest(digests: Mapping[str, str], path: Path) -> None:
    """Write SHA-256 `digests` by relative path, in the format of `sha256sum`."""
    write_text("".join(f"{digest}  {name}\n" for name, digest in digests.items()), path)
