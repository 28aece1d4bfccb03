"""How far a case's audit has come, and the question that it waits on."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import streamlit as st
from markupsafe import Markup
from msgspec.structs import replace

from twice_audit.model.errors import Question
from twice_audit.model.periods import ALWAYS
from twice_audit.model.wording import counted
from twice_audit.set_up.files import UPLOADS, CaseFile
from twice_audit.set_up.settings import save_log
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import attempt, notice
from twice_dashboard.app.markup import prose, put, tag
from twice_dashboard.app.view import Links

ANSWERS = {
    "date_order": {"day-first": "The day comes first", "month-first": "The month comes first"},
    "decimal_mark": {".": "A point marks the decimals", ",": "A comma marks the decimals"},
}


def saving(
    case: OpenCase, save: Callable[[], str], form: str = "", *, is_removal: bool = False
) -> None:
    """A form's callback."""

    def change() -> str:
        done = save()
        case.note_change(is_removal=is_removal)
        return done

    attempt(change, form)


def by_file_name(case: OpenCase, message: str) -> Markup:
    """Where an upload is kept is of no use to whoever sent it."""
    return prose(message.replace(f"{Path(case.case.folder or '', UPLOADS)}{os.sep}", ""))


def why_failed(case: OpenCase) -> Markup:
    question = case.failure and case.failure.question
    return by_file_name(case, question.text if question else str(case.failure))


def show_status(case: OpenCase, files: Sequence[CaseFile], links: Links) -> None:
    failure = case.failure
    question = failure and failure.question
    asked = next((file for file in files if question and is_about(question, file)), None)
    if case.is_kept and all(file.log for file in files):
        put(notice("info", "Next", "Add the app's checkpoint database, which shows what it did."))
    elif case.is_busy:
        put(notice("info", "Auditing", "The audit is running. You can go on meanwhile."))
    elif question and asked:
        _ask(case, question, asked, links)
    elif failure:
        put(notice("critical", "Not audited", why_failed(case), " A wrong file can be removed."))
    else:
        with case.read(ALWAYS) as index:
            totals = index.totals()
        read = counted(totals.threads, "thread"), counted(totals.provider_records, "record")
        overview = tag("a.strong", "See the overview", href=links.to(""))
        put(notice("clean", "Audited", "{} and {} were read. ".format(*read), overview))


def is_about(question: Question, file: CaseFile) -> bool:
    return bool(file.log) and Path(question.path).is_relative_to(file.path.resolve())


def _ask(case: OpenCase, question: Question, file: CaseFile, links: Links) -> None:
    if question.setting not in ANSWERS:
        choose = tag("a.strong", "Choose its columns", href=links.to("setup", file=file.id))
        unknown = f"Twice does not know the columns of {file.name}. "
        put(notice("warning", "A question", unknown, choose, ", or remove it."))
        return

    def answer(value: str) -> str:
        assert file.log
        save_log(file.folder, replace(file.log, **{question.setting: value}))
        return f"{ANSWERS[question.setting][value]} in {file.name}."

    put(notice("warning", "A question", by_file_name(case, question.text), " Which is it?"))
    with st.container(horizontal=True):
        for value, example in question.answers.items():
            label = f"{ANSWERS[question.setting][value]}: {example}"
            st.button(label, on_click=saving, args=(case, partial(answer, value)))
