"""Making a pack, and altering one."""

import hashlib
import json
import zipfile

from tests.closing import succeeds


def pack(case, *threads, name="pack.zip"):
    out = case.parent / name
    succeeds("report", case, "--out", out, *(f"--thread={thread}" for thread in threads))
    return out


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def named(files, part):
    (only,) = (name for name in files if part in name)
    return only


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def resealed(files, **changes):
    """With a manifest that fits the files, as a careful forger would leave it."""
    digests = {n: hashlib.sha256(c).hexdigest() for n, c in files.items() if n != "manifest.json"}
    manifest = json.loads(files["manifest.json"]) | {"files": digests} | changes
    return files | {"manifest.json": json.dumps(manifest).encode()}


def replaced(files, part, old, new):
    name = named(files, part)
    assert old in files[name]
    return files | {name: files[name].replace(old, new)}
