"""The Python 3.8 environment that the original SAVER-X needs, apart from ours."""

import os
import shutil
import subprocess
from pathlib import Path

from ctpnet.errors import InputError

REQUIREMENTS = Path(__file__).with_name("saverx-requirements.txt")
PREFIX_VARIABLE = "CTPNET_SAVERX_ENV"
SAVERX_INSTRUCTIONS = "https://github.com/jingshuw/SAVERX#installation"
HOST_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "PYTHON_SESSION_INITIALIZED", "R_SESSION_INITIALIZED")


def environment_prefix() -> Path:
    """`$CTPNET_SAVERX_ENV`, or else `ctpnet/saverx-env` in the user's cache folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = os.environ.get(PREFIX_VARIABLE) or cache / "ctpnet" / "saverx-env"
    return Path(prefix).expanduser().absolute()


def python_in(prefix: Path) -> Path:
    return prefix / ("python.exe" if os.name == "nt" else "bin/python")


def has_sctransfer(prefix: Path) -> bool:
    folders = ("lib/python3.8/site-packages", "Lib/site-packages")
    return any((prefix / folder / "sctransfer").is_dir() for folder in folders)


def child_variables() -> dict[str, str]:
    """Our environment variables, without those that would tie a child to our Python or R."""
    kept = {name: value for name, value in os.environ.items() if name not in HOST_VARIABLES}
    return kept | {"PYTHONNOUSERSITE": "1"}


def build_environment(prefix: str | os.PathLike | None = None) -> Path:
    """Build the environment: Python 3.8 from conda-forge, then the pinned packages with pip.

    Running it again finishes an interrupted build. The SAVERX R package is installed
    separately, by its authors' instructions: https://github.com/jingshuw/SAVERX#installation

    Parameters
    ----------
    prefix
        The folder to build in; by default `environment_prefix()`. Denoising finds any other
        folder through the variable `CTPNET_SAVERX_ENV`.

    Returns
    -------
    The environment's folder.
    """
    folder = environment_prefix() if prefix is None else Path(prefix).expanduser().absolute()
    mark = folder / "ctpnet-saverx-environment"
    if not mark.exists():
        # conda would replace what is there, and pip would downgrade it.
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} is in use. Remove it, or choose a new folder.")
        create = [_conda(), "create", "--yes", "--prefix", str(folder), "--override-channels"]
        if folder.exists():
            folder.rmdir()
        try:
            _run([*create, "--channel", "conda-forge", "python=3.8", "pip"], "Installing Python")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        mark.touch()
    python = python_in(folder)
    _run([python, "-m", "pip", "install", "-r", REQUIREMENTS], "Installing the pinned packages")
    _run([python, "-c", "import sctransfer"], "Importing sctransfer")
    return folder


def _conda() -> str:
    for name in ("micromamba", "mamba", "conda"):
        if found := shutil.which(name):
            return found
    # A shell set up for conda often has a function, and no program, on its path.
    if found := os.environ.get("MAMBA_EXE") or os.environ.get("CONDA_EXE"):
        return found
    raise InputError(
        "Building SAVER-X's Python 3.8 environment needs micromamba, mamba or conda on PATH. "
        "Install one from https://conda-forge.org/download/."
    )


def _run(command: list[str | Path], step: str) -> None:
    if subprocess.run(command, env=child_variables(), check=False).returncode:
        raise InputError(
            f"{step} failed; its own message is above. TensorFlow 2.2 needs an x86-64 machine. "
            "The method 'native' needs none of this."
        )
