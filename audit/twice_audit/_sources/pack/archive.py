"""A pack's zip file: written from a folder, and read only into a folder of its own."""

import atexit
import re
import shutil
import stat
import tempfile
import zlib
from functools import cache
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from twice_audit._files import PRIVATE
from twice_audit._sources.pack.manifest import EVIDENCE, FILE_NAME, files_in
from twice_audit.model.errors import AuditError

MAX_FILES = 100_000
MAX_BYTES = 16 * 2**30
# Past the allowance, a pack may unpack to this many times its own size. Journals give about 20.
MAX_RATIO = 200
_ALLOWANCE = 64 * 2**20
_UNSAFE = re.compile(r"^/|[\\:\x00-\x1f]|(^|/)\.{0,2}/|(^|/)\.{1,2}$")
BROKEN = (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def write_zip(folder: Path, out: BinaryIO) -> None:
    with ZipFile(out, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in files_in(folder):
            # The mode goes into the zip file, and on to whoever unzips it.
            (folder / name).chmod(PRIVATE)
            archive.write(folder / name, name)
        if problem := _past_limits(archive.infolist()):
            raise AuditError(f"The pack could not be opened again: {problem}. Pack fewer threads.")


def unpacked(path: Path) -> Path:
    """A folder that lasts as long as this process. The same file is unpacked only once."""
    found = path.stat()
    return _unpack(path.absolute(), (found.st_size, found.st_mtime_ns, found.st_ctime_ns))


def is_unsafe(name: str) -> bool:
    return _UNSAFE.search(name) is not None


def safe_name(name: str) -> str:
    """A file's name, as a pack may hold it."""
    return re.sub(r"[\\:=\x00-\x1f\ud800-\udfff]", "_", name)


@cache
def _unpack(path: Path, stamp: object) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="twice-pack-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
            if problem := _past_limits(members, path.stat().st_size) or _unsafe(members):
                raise AuditError(f"{path} is refused: {problem}.")
            names = archive.namelist()
            if FILE_NAME not in names or not any(n.startswith(f"{EVIDENCE}/") for n in names):
                raise AuditError(f"{path} is not a pack: it needs {FILE_NAME} and {EVIDENCE}/.")
            # It writes no more of a file than the size that was checked, and never makes a link.
            archive.extractall(folder)
    except BROKEN as error:
        raise AuditError(f"{path} is not a whole zip file ({error}). Copy it again.") from error
    except OSError as error:
        raise AuditError(f"{path} cannot be unpacked: {error.strerror or error}.") from error
    return folder


def _past_limits(members: list[ZipInfo], packed: int | None = None) -> str | None:
    size = sum(member.file_size for member in members)
    packed = packed or sum(member.compress_size for member in members)
    if len(members) > MAX_FILES:
        return f"it holds over {MAX_FILES:,} files, the limit for a pack"
    if size > MAX_BYTES:
        return f"it unpacks to over {MAX_BYTES >> 30} GiB, the limit for a pack"
    if size > max(_ALLOWANCE, packed * MAX_RATIO):
        return f"it unpacks to over {MAX_RATIO} times its size, the limit for a pack"
    return None


def _unsafe(members: list[ZipInfo]) -> str | None:
    names: set[str] = set()
    for member in members:
        name = member.filename
        if is_unsafe(name) or stat.S_ISLNK(member.external_attr >> 16):
            return f"{name!r} could lead outside the pack"
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or member.flag_bits & 1:
            return f"{name!r} is encrypted, or compressed in an unusual way"
        if name in names:
            return f"it holds {name!r} twice"
        names.add(name)
    return None
