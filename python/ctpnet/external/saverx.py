"""The original SAVER-X, unmodified.

It runs in a child R, because its Python half needs Python 3.8, and because it resets seeds,
erases Python's globals and writes to the working folder.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ctpnet.errors import InputError, require_choice
from ctpnet.external import r, saverx_env
from ctpnet.external.child import call_in_child


def missing_parts() -> list[str]:
    """What has to be installed before the original can run, each with the way to do it."""
    prefix = saverx_env.environment_prefix()
    remedies = {
        "SAVERX": f"follow its authors' instructions, {saverx_env.SAVERX_INSTRUCTIONS}",
        "SAVER": 'in R, run install.packages("SAVER")',
        "reticulate": 'in R, run install.packages("reticulate")',
    }
    try:
        lacking = [name for name in remedies if not r.has_package(name)]
        missing = [f"The R package {name}: {remedies[name]}" for name in lacking]
    except InputError as error:
        missing = [str(error), f"The R package SAVERX, unless you have it: {remedies['SAVERX']}"]
    if not saverx_env.has_sctransfer(prefix):
        missing.append(
            f"Its Python 3.8 environment, which is not in {prefix}: run `ctpnet setup-saverx`, "
            f"or set {saverx_env.PREFIX_VARIABLE} to where it is"
        )
    return missing


def run_saverx(
    counts: csr_matrix,
    genes: Sequence[str],
    keep: np.ndarray,
    *,
    seed: int = 0,
    pretrained: str | os.PathLike | None = None,
    species: str | None = None,
    model_species: str | None = None,
    cores: int = 1,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Call `SAVERX::saverx` on counts, cells x genes, with no empty cell.

    Returns its estimate as cells x the columns in `keep`, and a record of the run. Our seed 0
    is its default, 1.
    """
    options = _pretraining(pretrained, species, model_species)
    if missing := missing_parts():
        raise InputError(
            "The original SAVER-X is not fully installed (the method 'native' needs nothing "
            "more). Missing:" + "".join(f"\n- {part}" for part in missing)
        )
    # Only pretrained weights need the genes' real names.
    names = r.numbered("gene", len(genes)) if pretrained is None else list(genes)
    variables = saverx_env.child_variables() | {
        "RETICULATE_PYTHON": str(saverx_env.python_in(saverx_env.environment_prefix())),
        "RETICULATE_USE_MANAGED_VENV": "no",
    }
    result = call_in_child(
        r.snippet("saverx"),
        variables,
        counts=r.NamedMatrix(counts, r.numbered("cell", counts.shape[0]), names),
        keep=keep + 1,
        cores=int(cores),
        seed=seed % (2**31 - 1) + 1,
        **options,
    )
    record = {"version": result["version"][0], "predictable": result["predictable"]}
    return result["estimate"].astype(np.float32), record


def _pretraining(
    pretrained: str | os.PathLike | None, species: str | None, model_species: str | None
) -> dict[str, str]:
    if pretrained is None and model_species is not None:
        raise InputError("model_species describes pretrained weights. Give `pretrained` too.")
    species = str(species or "human").lower()
    require_choice("species", species, ("human", "mouse", *(() if pretrained else ("others",))))
    model_species = str(model_species or ("human" if species == "others" else species)).lower()
    require_choice("model_species", model_species, ("human", "mouse", "joint"))
    weights = "" if pretrained is None else str(Path(pretrained).expanduser().absolute())
    if weights and not Path(weights).is_file():
        raise InputError(f"There is no file {weights}. Give one of SAVER-X's .hdf5 weight files.")
    return {"weights": weights, "species": species.title(), "model_species": model_species.title()}
