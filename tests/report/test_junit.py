import io
from xml.etree import ElementTree

from twice_report.junit import Check, write_junit


def written(suite, *checks):
    out = io.BytesIO()
    write_junit(suite, checks, out)
    return ElementTree.fromstring(out.getvalue())


def test_each_outcome_is_counted_and_has_its_element():
    outcomes = ("passed", "failure", "failure", "error", "skipped")
    root = written("s", *(Check("g", "n", outcome, "why", ("a", "b")) for outcome in outcomes))
    (suite,) = root
    assert root.attrib == {"tests": "5", "failures": "2", "errors": "1", "skipped": "1"}
    assert suite.attrib == {"name": "s", **root.attrib}
    assert [case[0].tag for case in suite] == ["system-out", *outcomes[1:]]
    assert (suite[1][0].get("message"), suite[1][0].text) == ("why", "a\nb")
    assert written("empty").get("tests") == "0"


def test_users_text_stays_text():
    text = '"/><x>]]>&amp; é\x00\n\ud800\uffff'
    (suite,) = written(text, Check(text, text, "failure", text, (text,)))
    ((failure,),) = suite
    shown = {suite.get("name"), *suite[0].attrib.values(), failure.get("message"), failure.text}
    assert shown == {r'"/><x>]]>&amp; é\x00\n\ud800\uffff'}
