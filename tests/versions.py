from importlib.metadata import version

import pytest
from packaging.version import Version


def needs_langgraph(oldest):
    """For a feature that older releases in CI's matrix do not have."""
    return pytest.mark.skipif(
        Version(version("langgraph")) < Version(oldest), reason=f"new in langgraph {oldest}"
    )
