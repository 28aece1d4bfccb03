"""A list's rows as a file."""

import io
from collections.abc import Callable
from functools import partial

import streamlit as st

from twice_audit.cases import AuditedCase
from twice_dashboard.app.view import View
from twice_report.exports import write_csv
from twice_report.workbook import Sheet, write_workbook


def download_buttons(view: View, name: str, sheet_of: Callable[[AuditedCase], Sheet]) -> None:
    def file(suffix: str) -> io.BytesIO:
        """Made only when its button is pressed, from every row that the filters let through."""
        out = io.BytesIO()
        with view.case.read(view.period) as index:
            sheet = sheet_of(index)
            if suffix == "csv":
                write_csv(sheet.header, sheet.rows, out)
            else:
                write_workbook([sheet], out)
        return out

    with st.container(horizontal=True, horizontal_alignment="right"):
        for label, suffix in (("Download CSV", "csv"), ("Download Excel", "xlsx")):
            st.download_button(label, partial(file, suffix), f"{name}.{suffix}", on_click="ignore")
