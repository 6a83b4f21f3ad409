"""Train the bundled model on the human sets in $CTPNET_DATA/paired."""

import argparse
import os
import warnings
from pathlib import Path

import pandas as pd

import ctpnet
from ctpnet.model.storage import BUNDLED

TISSUES = {
    "abseq": "bone marrow",
    "cite_bmmc": "bone marrow",
    "cite_cbmc": "cord blood",
    "covid_t": "blood in COVID-19",
    "eccite_ctcl": "blood in T-cell lymphoma",
    "liu_covid": "blood in COVID-19",
    "misc_b": "blood in MIS-C",
    "mpal": "acute leukaemia",
    "neurips_bmmc_a": "bone marrow",
    "neurips_bmmc_b": "bone marrow",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default=BUNDLED)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--folds", type=int, help="default: one for each study")
    options = parser.parse_args()

    # Many proteins are known from one study alone, and the card marks them as untested.
    warnings.filterwarnings("ignore", "No held-out cells could grade")
    folder = Path(os.environ["CTPNET_DATA"], "paired")
    sources = pd.read_csv(folder / "SOURCES.tsv", sep="\t", index_col="file")
    human = sources[~sources["tissue"].str.startswith("MOUSE")].sort_index()
    model = ctpnet.train(
        [folder / name for name in human.index],
        folds=human["study"].nunique() if options.folds is None else options.folds,
        steps=options.steps,
        name=f"bundled {ctpnet.__version__}",
        seed=0,
        device="cpu",
    )
    for entry in model.card["sets"]:
        entry["tissue"] = TISSUES.get(entry["name"], "peripheral blood")
    model.save(options.output)
    print(model)


if __name__ == "__main__":
    main()
