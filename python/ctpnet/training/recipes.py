"""The settings that make one network and one loop into our recipe or the paper's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ctpnet.denoising.methods import METHODS
from ctpnet.errors import InputError, require_choice, whole_number
from ctpnet.model.model import Model
from ctpnet.model.network import PAPER_LAYOUT, Layout


@dataclass(frozen=True)
class Recipe:
    """How a model is trained.

    Attributes
    ----------
    target
        The library size to which cells are normalised.
    n_genes
        How many genes the network reads. The paper's recipe reads all expressed ones.
    steps
        Updates of the weights; None follows the number of cells. The paper's recipe counts
        `epochs` instead.
    groups, group_cells
        A batch holds this many groups, each of this many cells of one set.
    """

    name: str
    layout: Layout
    target: float
    learning_rate: float
    groups: int
    group_cells: int
    n_genes: int = 0
    steps: int | None = None
    epochs: int = 0
    denoiser: str | None = None
    exclude_genes: tuple[str, ...] = ()

    @property
    def is_paper(self) -> bool:
        return self.name == "paper"

    def steps_for(self, n_cells: int) -> int:
        """From 300 to 2,400: on few cells, longer training only learns their noise."""
        return self.steps or int(min(max(n_cells**0.5 / 5, 6), 48)) * 50


DEFAULT = Recipe(
    name="default",
    layout=Layout(width=128, blocks=2, block_width=128),
    target=2500.0,
    learning_rate=3e-3,
    groups=16,
    group_cells=16,
    n_genes=4000,
)
FINE_TUNING = replace(DEFAULT, learning_rate=6e-4)
PAPER = Recipe(
    name="paper",
    layout=PAPER_LAYOUT,
    target=1e4,
    learning_rate=1e-4,
    groups=1,
    group_cells=32,
    epochs=139,
    denoiser="native",
)
RECIPES = {"default": DEFAULT, "paper": PAPER}


def choose_recipe(
    name: str,
    init: Model | None,
    denoiser: str | None,
    steps: int | None,
    epochs: int | None,
    exclude_genes: Iterable[str],
) -> Recipe:
    """The recipe that the options of `ctpnet.train` describe."""
    require_choice("recipe", name, RECIPES)
    require_choice("denoiser", denoiser, ("auto", *METHODS, None))
    excluded = (exclude_genes,) if isinstance(exclude_genes, str) else tuple(exclude_genes)
    recipe = RECIPES[name]
    if init is not None:
        recipe = (
            replace(PAPER, denoiser=init.denoiser) if init.encoding.means is None else FINE_TUNING
        )
        if (
            excluded
            or name not in ("default", recipe.name)
            or denoiser not in ("auto", recipe.denoiser)
        ):
            raise InputError(
                "A fine-tuned model keeps the recipe, the denoiser and the genes of init. "
                "Leave those options out, or train without init."
            )
    if recipe.is_paper and steps is not None:
        raise InputError("The paper's recipe is counted in epochs. Give epochs instead of steps.")
    if not recipe.is_paper and epochs is not None:
        raise InputError("The default recipe is counted in steps. Give steps instead of epochs.")
    if not recipe.is_paper and denoiser not in ("auto", None):
        raise InputError("The default recipe needs no denoiser. To use one, set recipe='paper'.")
    return replace(
        recipe,
        denoiser=recipe.denoiser if denoiser == "auto" else denoiser,
        steps=whole_number("steps", steps, least=1) or recipe.steps,
        epochs=whole_number("epochs", epochs, least=1) or recipe.epochs,
        exclude_genes=excluded,
    )
