"""From training sets to a graded, calibrated model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ctpnet.model.intervals import Intervals
from ctpnet.model.model import Model
from ctpnet.training.calibration import calibrate_intervals, strangeness_threshold
from ctpnet.training.fit import fit
from ctpnet.training.grading import card_entry, held_out_scores, positivity_threshold
from ctpnet.training.holdout import Trial, plan_folds, predict_cells, try_model
from ctpnet.training.recipes import Recipe
from ctpnet.training.sets import TrainingSet

FEWEST_FOR_THRESHOLDS = 2000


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
    trials: list[Trial] = []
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
            if entries[name]["grade"] != "poor":
                entries[name]["threshold"] = positivity_threshold(values[:, index])
    started_from = init and init.card.get("name", "unnamed")
    model.card = facts | {"started_from": started_from} | model.card | {"proteins": entries}

    model.intervals = calibrate_intervals(trials, model.proteins, sets) if trials else None
    if init is not None and init.intervals is not None:
        model.intervals = _with_old_widths(model, init.intervals, taught)
    if trials and model.familiarity is not None:
        threshold = max(model.familiarity.threshold, strangeness_threshold(trials))
        model.familiarity = replace(model.familiarity, threshold=threshold)


def _imputed_training_cells(model: Model, sets: Sequence[TrainingSet]) -> np.ndarray:
    """Values of the cells with most counts, whose levels are least blurred by doubt."""
    found = [predict_cells(model, one, one.sample().matrix(), strict=False) for one in sets]
    values = np.concatenate([prediction.values for prediction in found])
    depth = np.concatenate([prediction.depth for prediction in found])
    return values[np.argsort(-depth)[: max(len(depth) // 3, FEWEST_FOR_THRESHOLDS)]]


def _with_old_widths(model: Model, before: Intervals, taught: set[str]) -> Intervals:
    """Proteins that fine-tuning did not teach keep their intervals."""
    n_new = len(model.proteins) - len(before.half_widths)
    widths = np.pad(before.half_widths, (0, n_new), mode="maximum")
    if model.intervals is not None:
        widths = np.where(
            np.isin(model.proteins, list(taught)), model.intervals.half_widths, widths
        )
    return replace(before, half_widths=widths)
