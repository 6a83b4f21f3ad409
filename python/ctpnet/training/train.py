"""From training sets to a graded, calibrated model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ctpnet.errors import InputError
from ctpnet.model.model import Model
from ctpnet.training.calibration import calibrate_intervals, strangeness_threshold
from ctpnet.training.fit import fit
from ctpnet.training.grading import card_entry, held_out_scores, positivity_threshold
from ctpnet.training.holdout import Trial, plan_folds, predict_cells, try_model
from ctpnet.training.recipes import Recipe
from ctpnet.training.sets import TrainingSet


def train_model(
    sets: list[TrainingSet],
    recipe: Recipe,
    *,
    species: str,
    init: Model | None = None,
    folds: int | None = None,
    seed: int = 0,
    device: str = "auto",
    name: str = "custom",
) -> Model:
    """Train on all cells, and grade by `folds` more models, each trained without some of them."""
    options: dict[str, Any] = {"species": species, "init": init, "seed": seed, "device": device}
    model = fit(sets, recipe, **options)
    folds = 0 if folds is None and recipe.is_paper else folds
    unit, planned = plan_folds(sets, folds, seed) if folds != 0 else ("", [])
    trials = []
    for number, fold in enumerate(planned, start=1):
        description = f"Grading, fold {number} of {len(planned)}"
        stand_in = fit(fold.training, recipe, description=description, **options)
        trials += filter(None, (try_model(stand_in, one, device) for one in fold.held_out))
    validation = f"held-out {unit} (folds: {len(planned)})" if trials else None
    write_card(model, sets, trials, init, name=name, seed=seed, validation=validation)
    return model


def write_card(
    model: Model, sets: list[TrainingSet], trials: list[Trial], init: Model | None, **facts: Any
) -> None:
    """Calibrate `model` from the trials, and complete its card."""
    taught = {name for entry in model.card["sets"] for name in entry["proteins"]}
    scores = held_out_scores(trials) if trials else pd.DataFrame()
    entries = {name: card_entry(name, scores, len(scores) > 0) for name in model.proteins}
    if init is not None:
        entries |= {n: dict(e) for n, e in init.card.get("proteins", {}).items() if n not in taught}
    values = _imputed_training_cells(model, sets)
    for index, name in enumerate(model.proteins):
        if name in taught:
            studies = {entry["study"] for entry in model.card["sets"] if name in entry["proteins"]}
            entries[name]["training_studies"] = len(studies)
            if values is not None and entries[name]["grade"] != "poor":
                entries[name]["threshold"] = positivity_threshold(values[:, index])
    started_from = init and init.card.get("name", "unnamed")
    model.card = facts | {"started_from": started_from} | model.card | {"proteins": entries}

    model.intervals = calibrate_intervals(trials, model.proteins, sets) if trials else None
    if init is not None and init.intervals is not None:
        model.intervals = _with_old_widths(model, init, taught)
    if trials and model.familiarity is not None:
        threshold = max(model.familiarity.threshold, strangeness_threshold(trials))
        model.familiarity = replace(model.familiarity, threshold=threshold)


def _imputed_training_cells(model: Model, sets: Sequence[TrainingSet]) -> np.ndarray | None:
    if model.denoiser is not None:
        return None  # A second denoising would cost more than thresholds are worth.
    parts = [np.empty((0, len(model.proteins)))]
    for one in sets:
        with suppress(InputError):  # A set may have too few of the genes to be imputed.
            parts.append(predict_cells(model, one, one.sample().matrix()).values)
    return np.concatenate(parts)


def _with_old_widths(model: Model, init: Model, taught: set[str]) -> Any:
    """Proteins that fine-tuning did not teach keep their intervals."""
    assert init.intervals is not None
    old = pd.Series(init.intervals.half_widths, init.proteins).reindex(model.proteins)
    widths = old.fillna(old.max()).to_numpy(np.float32)
    if model.intervals is not None:
        widths = np.where(
            np.isin(model.proteins, list(taught)), model.intervals.half_widths, widths
        )
    return replace(init.intervals, half_widths=widths)
