"""Other people's programs: R packages through rpy2, and scvi-tools."""
