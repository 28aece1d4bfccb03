"""Making evidence that only its owner can read, unless its folder was set up for a group."""

import os
import stat
from pathlib import Path


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        if folder.parent != folder:
            make_folder(folder.parent)
        folder.mkdir(_mode_in(folder.parent), exist_ok=True)


def opener(path: str | Path, flags: int) -> int:
    """For `open`. It makes the folder too."""
    folder = Path(path).parent
    make_folder(folder)
    return os.open(path, flags, _mode_in(folder) & 0o666)


def touch(path: Path) -> None:
    os.close(opener(path, os.O_WRONLY | os.O_CREAT))


def sync_folder(folder: Path) -> None:
    """A synced file is no use if its name is lost. Windows cannot sync a folder, and need not."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _mode_in(folder: Path) -> int:
    """A folder that is open to everyone is so by default, which is no one's decision."""
    mode = folder.stat().st_mode
    is_for_a_group = mode & stat.S_ISGID or not mode & stat.S_IRWXO
    return stat.S_IRWXU | (mode & stat.S_IRWXG if is_for_a_group else 0)
