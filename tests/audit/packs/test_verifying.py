"""`twice verify` on packs that were altered, and on zip files that are no packs."""

import hashlib
import io
import json
import stat
import zipfile

import pytest

from tests.audit.packs.packs import members, named, pack, replaced, resealed, zipped
from tests.bench import chain, config
from tests.closing import audited, command, succeeds
from twice.formats import attributes
from twice_audit._engine import threads
from twice_audit._sources.pack import archive
from twice_report.documents.pack import versions

OTHER_RELEASE = {"twice": "0.0.1"}


@pytest.fixture
def verify(tmp_path):
    return lambda files: command("verify", zipped(tmp_path / "altered.zip", files))


def test_it_prints_the_packs_digest_and_what_that_proves(whole):
    said = succeeds("verify", whole).said
    assert hashlib.sha256(whole.read_bytes()).hexdigest() in said
    assert "What this proves" in said
    assert "What it does not prove" in said


def test_any_file_that_is_changed_removed_or_added_is_named(files, verify, tmp_path):
    for name in files.keys() - {"manifest.json"}:
        changed = verify(files | {name: files[name] + b" "})
        assert (changed.status, f"{name} does not match" in changed.said) == (1, True)
        removed = verify({other: c for other, c in files.items() if other != name})
        assert (removed.status, f"{name} is missing" in removed.said) == (1, True)
    added = verify(files | {"note.txt": b"Trust me"})
    assert (added.status, "note.txt is not in the manifest" in added.said) == (1, True)
    assert "The pack was altered" in command("audit", tmp_path / "altered.zip").err


@pytest.mark.parametrize(
    ("part", "old", "new", "told"),
    [
        ("/journal/", b"42.00", b"24.00", "hash chain breaks at line"),
        ("provider.csv", b"succeeded", b"failed", "provider_records is 5 in audit.json, and 0"),
        ("audit.json", b'"critical"', b'"info"', 'severity is "info" in audit.json'),
        ("audit.json", b'"confirmed":"84.00"', b'"confirmed":"0.00"', "The totals: excess"),
        ("audit.json", b'"matched":{"rows":5', b'"matched":{"rows":4', "control totals"),
        ("audit.json", b"paid twice", b"paid once", "audit.json is not the report"),
        ("reviews.jsonl", b'"by":"Ben"', b'"by":"Eve"', "line 2 was changed"),
        ("report.html", b"84.00 USD", b"0.00 USD", "report.html is not the report"),
        ("incident.md", b"84.00 USD", b"0.00 USD", "incident.md is not the report"),
    ],
)
def test_a_change_is_found_though_the_manifest_was_made_to_fit(files, verify, part, old, new, told):
    ran = verify(resealed(replaced(files, part, old, new)))
    assert (ran.status, told in ran.said) == (1, True), ran.said


def test_a_changed_cell_of_the_workpaper_is_found(files, verify):
    parts = replaced(members(io.BytesIO(files["workpaper.xlsx"])), "sheet2.xml", b"84", b"0")
    forged = files | {"workpaper.xlsx": zipped(io.BytesIO(), parts).getvalue()}
    assert "workpaper.xlsx is not the report" in verify(resealed(forged)).said


def test_a_finding_that_was_left_out_is_named(files, verify):
    stated = json.loads(files["audit.json"])
    hidden = stated["findings"].pop(0)["id"]
    ran = verify(resealed(files | {"audit.json": json.dumps(stated).encode()}))
    assert f"Finding {hidden} (duplicate-effect) follows from the evidence" in ran.said


def test_another_releases_wording_and_fields_are_no_difference(files, verify):
    stated = json.loads(files["audit.json"])
    for finding in stated["findings"]:
        finding.update(message="In other words.", evidence=[])
        del finding["time"]
    older = files | {"audit.json": json.dumps(stated).encode(), "report.html": b"Another look"}
    ran = verify(resealed(older, versions=OTHER_RELEASE))
    assert ran.status == 0
    assert "reports and wording were not compared" in ran.said


def test_another_releases_conclusions_differ_with_a_word_on_why(files, verify):
    older = replaced(files, "audit.json", b'"warning"', b'"info"')
    assert "Other software" not in verify(resealed(older)).said
    ran = verify(resealed(older, versions=OTHER_RELEASE))
    assert (ran.status, "Other software made it (Twice 0.0.1" in ran.said) == (1, True)


def test_a_later_format_asks_for_an_upgrade(files, verify):
    ran = verify(resealed(files, format=3))
    assert (ran.status, "Upgrade Twice" in ran.err) == (2, True)


def test_a_name_that_leads_outside_is_refused_before_anything_is_written(files, verify, tmp_path):
    outside = tmp_path / "outside.txt"
    link = zipfile.ZipInfo("evidence/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    for name in (str(outside), f"evidence/../..{outside}", "evidence\\..\\x", "C:/x", link):
        ran = verify(files | {name: b"x"})
        assert (ran.status, "could lead outside the pack" in ran.err) == (2, True)
    assert not outside.exists()


def test_settings_cannot_name_evidence_outside_the_pack(case, files, verify, tmp_path):
    inside = named(files, "provider.csv")
    for path in (case / "provider.csv", f"evidence/../../..{case}/provider.csv"):
        ran = verify(resealed(replaced(files, "twice.toml", inside.encode(), str(path).encode())))
        assert "names evidence outside it" in ran.said
        assert command("audit", tmp_path / "altered.zip").status == 2


def test_a_zip_that_unpacks_to_far_more_than_its_size_is_refused(files, verify):
    ran = verify(files | {"evidence/zeros": bytes(70 * 2**20)})
    assert (ran.status, "over 200 times its size" in ran.err) == (2, True)


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_BYTES"])
def test_a_pack_past_a_limit_is_neither_read_nor_made(
    case, files, verify, monkeypatch, tmp_path, limit
):
    monkeypatch.setattr(archive, limit, 5)
    assert "the limit for a pack" in verify(files).err
    assert "Pack fewer threads" in command("report", case, "--out", tmp_path / "big.zip").err
    assert [path.name for path in tmp_path.iterdir()] == ["altered.zip"]


def test_what_is_no_pack_is_refused_with_the_cause(whole, tmp_path):
    (cut := tmp_path / "cut.zip").write_bytes(whole.read_bytes()[:-100])
    for path, cause in [
        (cut, "not a whole zip file"),
        (zipped(tmp_path / "photos.zip", {"a.jpg": b""}), "is not a pack"),
        (tmp_path, "is not a pack"),
        (tmp_path / "nothing.zip", "There is no pack"),
    ]:
        ran = command("verify", path)
        assert (ran.status, cause in ran.err) == (2, True), ran.err


def test_a_pack_of_the_first_release_verifies_and_yet_opens_with_what_its_recorder_missed(
    bench, monkeypatch
):
    graph = chain(lambda state: None)
    with monkeypatch.context() as released:
        released.setattr(attributes, "NOTICES", "twice.unheard_of")
        released.setattr(threads, "with_older_recorder", lambda run, *_: run)
        released.setitem(versions(), "twice", "0.1.0")
        bench.invoke(graph, {})
        with bench.graph(graph) as compiled:
            compiled.invoke(None, list(compiled.get_state_history(config()))[1].config)
        old = pack(bench.folder)
    assert json.loads(members(old)["audit.json"])["threads"][0]["verdict"] == "clean"
    assert "left out what Twice 0.1 did not check" in succeeds("verify", old).said
    assert audited(old)["threads"][0]["verdict"] == "inconclusive"
