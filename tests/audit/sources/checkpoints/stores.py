"""What the tests of every kind of server do with a case."""

from zipfile import ZipFile

from typer.testing import CliRunner

from tests.postgres import PASSWORD
from twice_cli.commands import app


def twice_says(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert PASSWORD not in result.output
    return result


def packed(case, folder):
    """A pack of the case, which verifies. No password is in it, or in what Twice keeps."""
    pack = folder / "pack.zip"
    assert twice_says("report", case, "--out", pack).exit_code == 0
    verified = twice_says("verify", pack)
    assert verified.exit_code == 0, verified.output
    with ZipFile(pack) as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    kept = (file for file in case.rglob("*") if file.is_file() and file.name != "twice.toml")
    contents += [file.read_bytes() for file in kept]
    assert not any(PASSWORD.encode() in content for content in contents)
    return pack
