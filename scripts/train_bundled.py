"""Train the bundled model on the human sets in $CTPNET_DATA/paired."""

import argparse
import os
from pathlib import Path

import pandas as pd

import ctpnet
from ctpnet.model.storage import BUNDLED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default=BUNDLED)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--folds", type=int, help="default: one for each study")
    options = parser.parse_args()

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
    model.save(options.output)
    print(model)


if __name__ == "__main__":
    main()
