"""In format 1, a failed tool's finding has an id that digests a card number or a mail address."""

import shutil
from pathlib import Path
from zipfile import ZipFile

from tests.closing import audited, succeeds

STORED = Path(__file__).parent / "tool-errors-1"
FORMER_IDS = (b"61fd76a445bd727d", b"a37756bf5d7af069")


def statuses(case):
    return [f["review"]["status"] for f in audited(case)["findings"] if f["rule"] == "tool-error"]


def test_their_reviews_still_stand_and_nothing_masked_gets_out(tmp_path):
    case, pack = shutil.copytree(STORED / "case", tmp_path / "case"), tmp_path / "pack.zip"
    assert statuses(case) == ["benign", "benign"]
    index = b"".join(file.read_bytes() for file in (case / "index").glob("index.sqlite*"))
    assert b"was declined" in index
    assert b"4242 4242" not in index
    assert b"ann@" not in index

    succeeds("report", case, "--out", pack)
    assert "Verified" in succeeds("verify", pack).out
    assert statuses(pack) == ["benign", "benign"]
    with ZipFile(pack) as packed:
        content = b"".join(map(packed.read, packed.namelist()))
    assert not any(id in content for id in FORMER_IDS)


def test_a_pack_that_names_them_verifies():
    assert "Verified" in succeeds("verify", STORED / "pack.zip").out
    assert statuses(STORED / "pack.zip") == ["benign", "benign"]
