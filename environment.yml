# Everything that the demo, the tests and the linters need. Users need far less: see README.md.
name: ctpnet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - anndata>=0.13
  - h5py
  - numpy
  - pandas
  - pytorch-cpu
  - safetensors
  - scipy
  - tqdm
  - zarr>=3.1
  # Optional extras
  - distributed
  - matplotlib-base
  - rpy2>=3.6
  - libopenblas # rpy2's compiled interface links to it
  - scvi-tools
  # R
  - r-base=4.5
  - r-reticulate>=1.41
  - r-saver
  - r-seurat>=5
  # Tests and linters
  - hypothesis
  - mudata
  - mypy
  - pytest
  - python-build
  - ruff
  - scanpy
  - xarray # for anndata's lazy reader
  - r-hdf5r
  - r-lintr
  - r-rcurl # for SingleCellExperiment
  - r-roxygen2
  - r-testthat
