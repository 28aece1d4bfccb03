"""A correction changes one thing in twice.toml, and the audit of what was recorded earlier."""

import codecs
import shutil
import stat
import time
import tomllib
from datetime import datetime

import pytest
from msgspec.structs import replace

from twice.formats.inference.choice import Chosen
from twice_audit import AuditError
from twice_audit.actions import correct_fields, correct_role, marks_of, settings_file
from twice_audit.cases import find_case, open_case
from twice_audit.model.destinations import Correction, Destination, Example, Reading
from twice_audit.model.wording import excess_words

ROUTE = "POST api.example.com/v1/credits"
IN_CENTS = Chosen(("ticket.code",), "credit.n", "minor", "EUR")
LAYOUTS = {
    "none": "",
    "other tables": '# Mine.\n[state]\ntrail = "log"  # not events\n',
    "no last newline": '[state]\ntrail = "log"',
    "a list": '[routes]\nreads = [\n  "POST a.example/x",  # asks\n]\n\n# Next.\n[state]\n',
    "inline": 'routes = { reads = ["POST a.example/x"] }  # short\n',
    "inline fields": '[routes]\nfields = [{ route = "POST a.example/x", units = "major" }]\n',
    "dotted": 'routes.reads = ["POST a.example/x"]  # dotted\n\n[state]\n',
    "only fields": '[[routes.fields]]\nroute = "POST a.example/x"  # theirs\nunits = "major"\n',
    "apart": '[routes]\nreads = []\n[state]\n# Late.\n[[routes.fields]]\nroute = "* a.example/*"\n',
    "windows": '\ufeff# Mine.\r\n[state]\r\ntrail = "log"\r\n',
}


def destination(verb="POST", host="api.example.com", path="/v1/credits"):
    example = Example(
        place=(verb, host, path),
        channel="http",
        reading=Reading(role="presumed"),
        thread="t",
        time=0,
        fields={"ticket.code": "T-1", "credit.n": "250", "credit.ccy": "EUR"},
    )
    return Destination(route=f"{verb} {host}{path}", threads=1, examples=((example, 1),))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "journal").mkdir()
    return tmp_path


def settled(folder, place=None):
    return Correction.of(place or destination(), find_case(folder).profiles())


def written(folder, text):
    (folder / "twice.toml").write_bytes(text.encode())
    return find_case(folder)


def parsed(text):
    settings = tomllib.loads(text.removeprefix("\ufeff"))
    return settings | {"routes": {k: v for k, v in settings.get("routes", {}).items() if v}}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_comments_and_other_settings_outlast_a_correction_and_its_undoing(folder, text):
    case, file = written(folder, text), folder / "twice.toml"
    comments = [line[line.index("#") :] for line in text.splitlines() if "#" in line]

    correct_fields(case, destination(), IN_CENTS)
    correct_role(case, destination(), "read", by="Ann")
    assert settled(folder) == ("read", IN_CENTS)
    correct_role(case, destination(), "effect", by="Ann")
    correct_fields(case, destination(), Chosen((), ""))
    assert settled(folder) == ("effect", Chosen((), ""))
    assert file.read_text().count(f'"{ROUTE}"') == 2
    if "\r" in text:
        saved = file.read_bytes()
        assert saved.startswith(codecs.BOM_UTF8)
        assert saved.count(b"\n") == saved.count(b"\r\n")

    correct_role(case, destination(), None, by="Ann")
    correct_fields(case, destination(), Chosen())
    assert parsed(file.read_text()) == parsed(text)
    assert [comment for comment in comments if comment not in file.read_text()] == []


def test_who_marked_a_destination_and_when_outlasts_the_mark(folder):
    case = written(folder, "")
    with pytest.raises(AuditError, match="Give your name"):
        correct_role(case, destination(), "read", by=" \n")
    correct_role(case, destination(), "read", by="Ann\n[state]")
    correct_role(case, destination(), None, by="Bo")
    times, deeds = zip(*(m.split(" UTC: ") for m in marks_of(case, destination())), strict=True)
    assert deeds == (
        f"Bo took the mark off {ROUTE} again.",
        f"Ann [state] marked {ROUTE} as a read.",
    )
    assert time.time() - datetime.fromisoformat(f"{times[0]}Z").timestamp() < 600
    assert marks_of(case, destination(path="/other")) == []


def test_a_comment_below_a_persons_own_table_is_kept(folder):
    text = f'[[routes.fields]]\nroute = "{ROUTE}"\nunits = "major"\n\n# About state.\n[state]\n'
    correct_fields(written(folder, text), destination(), Chosen())
    assert settled(folder).fields == Chosen()
    assert "# About state." in (folder / "twice.toml").read_text()


def test_a_wider_line_can_be_overruled_and_is_never_removed(folder):
    text = '[routes]\nreads = ["POST api.example.com/*"]\n'
    text += '[[routes.fields]]\nroute = "* api.example.com/*"\nunits = "minor"\n'
    case = written(folder, text)
    with pytest.raises(AuditError, match="covers this destination too"):
        correct_role(case, destination(), None, by="Ann")
    assert (folder / "twice.toml").read_text() == text

    correct_role(case, destination(), "effect", by="Ann")
    correct_fields(case, destination(), Chosen())
    assert settled(folder) == ("effect", Chosen())
    assert settled(folder, destination(path="/other")) == ("read", Chosen(units="minor"))


@pytest.mark.parametrize(
    "place",
    [
        ("INSERT", "", '/a"] [evidence] spans = ["x'),
        ("INSERT", "", "/back\\slash 'n' \x1b\x7f é # <b>"),
        ("JSON.SET", "cache.internal", "/what?/{subject} "),
        ("SMTP", "::1", ""),
    ],
)
def test_any_name_stays_text(folder, place):
    odd, chosen = destination(*place), Chosen(('a"\nb', "c\\"), "d]]")
    correct_role(find_case(folder), odd, "read", by="Ann")
    correct_fields(find_case(folder), odd, chosen)
    assert settled(folder, odd) == ("read", chosen)
    assert settled(folder) == (None, Chosen())
    assert tomllib.loads((folder / "twice.toml").read_text()).keys() == {"routes"}


def test_the_file_keeps_its_mode_and_a_link_to_it_stays_one(folder):
    (shared := folder / "shared.toml").write_text("")
    shared.chmod(0o644)
    (folder / "twice.toml").symlink_to(shared)
    correct_role(find_case(folder), destination(), "read", by="Ann")
    assert ROUTE in shared.read_text()
    assert stat.S_IMODE(shared.stat().st_mode) == 0o644
    assert (folder / "twice.toml").is_symlink()


def test_what_cannot_be_saved_is_refused_and_changes_nothing(folder):
    case, file = written(folder, "# Mine.\n"), folder / "twice.toml"
    with pytest.raises(AuditError, match="neither a currency's code"):
        correct_fields(case, destination(), Chosen(currency="moons"))
    with pytest.raises(AuditError, match="No route can spell"):
        correct_role(case, destination(path="/a\nb"), "read", by="Ann")
    with pytest.raises(AuditError, match="A pack cannot be changed"):
        correct_role(replace(case, pack=object()), destination(), "read", by="Ann")
    with pytest.raises(AuditError, match="case folder"):
        settings_file(replace(case, folder=None))
    file.chmod(0o444)
    with pytest.raises(AuditError, match="cannot be written"):
        correct_role(case, destination(), "read", by="Ann")
    assert file.read_text() == "# Mine.\n"

    file.chmod(0o644)
    for broken in ("[routes\n", "[routes]\nreads = 5\n"):
        file.write_text(broken)
        with pytest.raises(AuditError, match=r"twice\.toml"):
            correct_role(case, destination(), "read", by="Ann")
        assert file.read_text() == broken
    assert {path.name for path in folder.iterdir()} == {"journal", "twice.toml"}


def test_a_correction_applies_to_what_was_recorded_earlier(demo_cases, tmp_path):
    folder = shutil.copytree(demo_cases / "undeclared", tmp_path / "case")

    def audited():
        with open_case(find_case(folder)) as index:
            transfers = index.destination("POST 127.0.0.1/transfers")
            paid = [e for e in index.effects() if e.route == transfers.route]
            return transfers, {words for effect in paid for words in excess_words(effect.excess)}

    transfers, overpaid = audited()
    assert overpaid == {"1,280.00 EUR", "312.40 EUR", "perhaps 96.15 EUR"}
    correct_fields(find_case(folder), transfers, Chosen(units="minor", currency="usd"))
    assert audited()[1] == {"12.80 USD", "3.124 USD", "perhaps 0.9615 USD"}
    correct_role(find_case(folder), transfers, "read", by="Ann")
    marked, nothing = audited()
    assert (marked.usual.reading.role, marked.requests, nothing) == ("read", 12, set())
    correct_role(find_case(folder), marked, None, by="Ann")
    correct_fields(find_case(folder), marked, Chosen())
    assert audited() == (transfers, overpaid)
