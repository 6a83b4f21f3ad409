"""A run of imputation as one self-contained HTML page."""
