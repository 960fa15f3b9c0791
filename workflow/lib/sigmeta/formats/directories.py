"""Input directories and tar archives. Its imports must be fast."""

import re
import shutil
import tarfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from sigmeta.formats.stream import check_limit, open_bytes
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import strip_compression_suffix

_TABLE_NAME = re.compile(
    r"(?!\.|~\$)([^.]*|.*\.(sf|tsv|csv|txt|tab(ular)?|results|out|rcc|(raw|read)?counts?|htseq))",
    re.I,
)


def may_be_table(name: str) -> bool:
    """Return whether `name` may be a table. Read and alignment files are too large to inspect."""
    return bool(_TABLE_NAME.fullmatch(strip_compression_suffix(name)))


def list_table_files(directory: Path) -> list[Path]:
    """List candidate tables up to three levels deep, where pipelines write sample files."""
    paths = (path for depth in range(3) for path in directory.glob("[!._]*/" * depth + "*"))
    return sorted(path for path in paths if may_be_table(path.name) and path.is_file())


def is_gdc_sheet_name(name: str) -> bool:
    """Return whether `name` is one that the GDC Data Portal gives to a cart's sample sheet."""
    return name.startswith("gdc_sample_sheet") and may_be_table(name)


def find_adjacent_gdc_sheets(cart_path: Path) -> list[Path]:
    """Return the GDC sample sheets in the parent directory of `cart_path`."""
    paths = cart_path.absolute().parent.glob("gdc_*")
    return sorted(path for path in paths if is_gdc_sheet_name(path.name) and path.is_file())


def find_unread_entries(directory: Path, read_paths: Collection[Path]) -> list[str]:
    """Return the tables and directories that may be samples, but are not among `read_paths`.

    `read_paths` are files, or directories that hold one sample. The entries of their parent
    directories are returned, relative to `directory`. Hidden entries are skipped.
    """
    parents = {
        parent for path in read_paths for parent in path.parents if parent.is_relative_to(directory)
    }
    entries = {entry for parent in parents for entry in parent.glob("[!.]*")}
    return sorted(
        entry.relative_to(directory).as_posix()
        for entry in entries.difference(parents, read_paths)
        if entry.is_dir() or may_be_table(entry.name)
    )


@contextmanager
def open_as_directory(path: Path, include_predicate: Callable[[str], bool]) -> Iterator[Path]:
    """Yield `path` if it is a directory, else a temporary extraction of the matching members."""
    if path.is_dir():
        yield path
        return
    with TemporaryDirectory() as scratch:
        try:
            with open_bytes(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
                for count, member in enumerate(archive):
                    check_limit(path, "samples", count)
                    # Only regular files are extracted, and names cannot escape the directory.
                    name = PurePosixPath(member.name)
                    parts = [part for part in name.parts if part.strip("./")]
                    target = Path(scratch, *parts)
                    # The directory of a sample without a table must exist to be reported.
                    if parts:
                        directory = target if member.isdir() else target.parent
                        directory.mkdir(parents=True, exist_ok=True)
                    if (
                        member.isreg()
                        and not member.issparse()
                        and parts
                        and include_predicate(parts[-1])
                    ):
                        with target.open("wb") as file:
                            shutil.copyfileobj(archive.extractfile(member), file)  # type: ignore[arg-type]
                # An archive that was cut between two files lacks only its closing blocks.
                if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
                    raise tarfile.ReadError
        except tarfile.TarError:
            raise InputError(
                f"{path} is not a whole .tar or .tar.gz archive. Download it again, or unpack it "
                "and name the directory."
            ) from None
        try:
            yield Path(scratch)
        except InputError as error:
            raise type(error)(str(error).replace(scratch, str(path))) from None
