"""A quarter of support conversations from an app that never had Twice, with its exports.

The demo's is unpacked from a recording, so that it is quick and needs no LangChain. To make that
again: `python -m twice_samples.quarter.recording`.
"""

import tarfile
from pathlib import Path

RECORDED = Path(__file__).with_name("recorded.tar.xz")


def unpack_quarter(folder: Path) -> None:
    with tarfile.open(RECORDED) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                (folder / member.name).write_bytes(file.read())
