"""One thread: its story, and the evidence for it."""

import streamlit as st

from twice_dashboard.app.components import heading
from twice_dashboard.app.view import View


def show(view: View) -> None:
    heading(view.index.thread(st.query_params.get("id", "")).summary.thread)
