"""A page names the page that asks, and leaves all other words alone."""

import pytest

from twice_dashboard.app.markup import for_a_page, prose


def test_a_flag_is_kept_on_one_line_and_all_else_stays_text():
    assert prose("<b> a--b `twice run --guard`") == (
        '&lt;b&gt; a--b <code>twice run <span class="flag">--guard</span></code>'
    )


@pytest.mark.parametrize(
    ("told", "shown"),
    [
        (
            "Each is good to a day only. Set `time_zone` in twice.toml.",
            "Each is good to a day only. Choose its time zone among the export's options, on the "
            "Set-up page.",
        ),
        (
            '1 row could not be read (a.csv:2: the status "x" is not known; list it under '
            "`succeeded` or `failed` in twice.toml).",
            '1 row could not be read (a.csv:2: the status "x" is not known; say what it means '
            "among the export's options, on the Set-up page).",
        ),
        (
            "It is `log` (a guess: name the field as `trail` under [state] in twice.toml): notes.",
            "It is `log` (a guess: name the field of the app's state on the Set-up page): notes.",
        ),
        (
            "Give the audit the app's checkpoint database with --checkpoints. It has the state.",
            "Add the app's checkpoint database on the Set-up page. It has the state.",
        ),
    ],
)
def test_advice_leads_to_the_page_that_asks(told, shown):
    assert for_a_page(told) == shown


@pytest.mark.parametrize(
    "told",
    [
        "`gate` wrote `time_zone` twice. Give it a reducer.",
        "The app recorded without its twice.toml, which was wrong.",
        "/a/twice.toml: `approval[2]` has no key `gat`. Did you mean `gate`?",
        "/a/twice.toml: `approval[1]` needs `kind`: some text in quotes.",
    ],
)
def test_what_no_page_can_settle_is_left_as_it_is(told):
    assert for_a_page(told) == told
