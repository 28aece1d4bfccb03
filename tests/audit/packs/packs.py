"""Making a pack, and altering one."""

import gzip
import hashlib
import io
import json
import zipfile

from tests.closing import audited, succeeds


def pack(case, *threads, name="pack.zip", unmasked=False):
    out = case.parent / name
    flags = [f"--thread={thread}" for thread in threads] + ["--unmasked"] * unmasked
    succeeds("report", case, "--out", out, *flags)
    return out


def concluded(case):
    """Its audit, less the name and format of each log, which a pack may hold as an extract."""
    document = audited(case)
    for log in document["provider_logs"]:
        del log["file"], log["format"]
    return document


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def every_byte(*paths):
    """Of these files, and of all that they hold or name, however it is compressed."""

    def opened(content):
        if content.startswith(b"PK\x03\x04"):
            parts = members(io.BytesIO(content)).items()
            return b"".join(name.encode() + opened(part) for name, part in parts)
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content

    return b"".join(opened(path.read_bytes()) for path in paths)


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
