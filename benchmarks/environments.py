"""Each peer's own virtual environment, made when it is first needed."""

import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
HOME = ROOT / ".venv-peers"


def tracers() -> Path:
    """Both tracers beside this environment's LangGraph, with what `import twice` needs."""
    shared = ("langgraph", "langchain-core", "msgspec", "opentelemetry-sdk")
    return _environment(
        "tracers",
        *(f"{name}=={version(name)}" for name in shared),
        "openinference-instrumentation-langchain",
        "opentelemetry-instrumentation-langchain",
        "wrapt",
    )


def phoenix() -> Path:
    return _environment(
        "phoenix",
        "arize-phoenix",
        "opentelemetry-sdk<1.46",
        "opentelemetry-instrumentation>=0.50b0",
    )


def _environment(name: str, *requirements: str) -> Path:
    """Returns its Python."""
    folder = HOME / name
    python, installed, wanted = folder / "bin/python", folder / "installed", "\n".join(requirements)
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing {name} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements]
        subprocess.run(install, check=True, stdout=sys.stderr)
        installed.write_text(wanted)
    return python
