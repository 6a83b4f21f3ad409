# The same list as in pyproject.toml. "ctpnet" on PyPI is another project, and must never be here.
python_requirements <- c(
  "anndata>=0.12", "h5py>=3.8", "numpy>=1.26", "pandas>=2.1", "safetensors>=0.4", "scipy>=1.12",
  "torch>=2.6", "tqdm>=4.66", "zarr>=3.1"
)
denoiser_requirements <- c(saverx = "rpy2>=3.6", scvi = "scvi-tools>=1.3")
oldest_python <- "3.11"

# Where Python's messages name its own interface.
r_spellings <- c(
  "ctpnet.convert_original" = "ConvertCTPnet(weights, genes)",
  "ctpnet.load" = "LoadCTPnet",
  "Model.save" = "SaveCTPnet()",
  "`ctpnet info --all`, Model.proteins and CTPnetInfo() list" = "CTPnetInfo() lists",
  "an obsm key, a modality, a table or a file" = "an assay's name or a matrix",
  "obs column" = "metadata column"
)

session <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  reticulate::py_require(python_requirements, python_version = paste0(">=", oldest_python))
}

require_denoiser <- function(method) {
  if (is_text(method) && method %in% names(denoiser_requirements)) {
    reticulate::py_require(denoiser_requirements[[method]])
  }
}

# Call a function of python/ctpnet/r_interface.py, and raise what it reports as R conditions.
python <- function(function_name, ...) {
  arguments <- list(...)
  outcome <- start_interface()$call(function_name, arguments)
  for (text in outcome$warnings) warn(in_r_terms(text))
  if (!is.null(outcome$refusal)) refuse(in_r_terms(outcome$refusal))
  if (!is.null(outcome$failure)) {
    stop(
      errorCondition(outcome$failure, traceback = outcome$traceback, class = "ctpnet_python_error")
    )
  }
  outcome$value
}

in_r_terms <- function(text) {
  for (term in names(r_spellings)) text <- gsub(term, r_spellings[[term]], text, fixed = TRUE)
  text
}

start_interface <- function() {
  session$interface <- session$interface %||% import_interface()
  session$interface
}

import_interface <- function() {
  config <- start_python()
  require_python_modules(config$python)
  preload_torch_libraries()
  folder <- system.file("python", package = "cTPnet")
  if (!dir.exists(file.path(folder, "ctpnet"))) {
    refuse(
      "cTPnet was installed without its Python code. Install it again, without --no-configure.",
      class = "ctpnet_setup_error"
    )
  }
  # Python keeps the first module of a name, so one that the user imported cannot be replaced.
  core <- reticulate::import_from_path("ctpnet", folder)
  version <- reticulate::py_get_attr(core, "__version__", silent = TRUE)
  if (!identical(reticulate::py_to_r(version), format(utils::packageVersion("cTPnet")))) {
    refuse(
      "Python has already imported another package, or another version, named ctpnet. ",
      "Restart R, and call cTPnet before importing it.",
      class = "ctpnet_setup_error"
    )
  }
  reticulate::import("ctpnet.r_interface")
}

start_python <- function() {
  # reticulate's warning about missing modules would come on top of the error that says what to do.
  config <- tryCatch(suppressWarnings(reticulate::py_config()), error = function(error) {
    refuse(
      "Python could not be started: ", trimws(conditionMessage(error)), "\n",
      "Without internet access, make a Python ", oldest_python, " or newer that has ",
      toString(python_requirements), ". Then restart R and set RETICULATE_PYTHON to its path.",
      class = "ctpnet_setup_error"
    )
  })
  if (numeric_version(config$version) < oldest_python) {
    refuse(
      "cTPnet needs Python ", oldest_python, " or newer, but R is using ", config$python, " (",
      format(config$version), "). Restart R and run Sys.setenv(RETICULATE_PYTHON = \"managed\") ",
      "first, which has one provided.",
      class = "ctpnet_setup_error"
    )
  }
  config
}

require_python_modules <- function(executable, requirements = python_requirements) {
  find_module <- reticulate::import("importlib.util")$find_spec
  version_of <- reticulate::import("importlib.metadata")$version
  is_met <- function(module, oldest) {
    if (is.null(find_module(module))) {
      return(FALSE)
    }
    # A module that was put on the path by hand has no recorded version.
    version <- tryCatch(version_of(module), error = function(error) oldest)
    numeric_version(regmatches(version, regexpr("[0-9]+(\\.[0-9]+)*", version))) >= oldest
  }
  met <- mapply(is_met, sub(">=.*", "", requirements), sub(".*>=", "", requirements))
  if (!all(met)) {
    refuse(
      "The Python that R is using lacks ", toString(requirements[!met]), ". Run this in a shell, ",
      "then restart R:\n  ", shQuote(executable), " -m pip install ",
      paste(shQuote(requirements[!met]), collapse = " "),
      class = "ctpnet_setup_error"
    )
  }
}

# conda's torch opens its libraries through a link, from where it finds MKL only if the program is
# conda's own python. Opened by their real path, they find it under R too.
preload_torch_libraries <- function() {
  torch <- dirname(reticulate::import("importlib.util")$find_spec("torch")$origin)
  link <- file.path(torch, "lib", "libtorch_global_deps.so")
  if (file.exists(link) && nzchar(Sys.readlink(link))) {
    ctypes <- reticulate::import("ctypes")
    ctypes$CDLL(normalizePath(link), mode = ctypes$RTLD_GLOBAL)
  }
}

# Numeric vectors as numpy views. reticulate's public converters first give a vector a `dim`, which
# copies it, so its converter of data frame columns is used for as long as it has one.
numpy_views <- function(vectors) {
  view_columns <- asNamespace("reticulate")$r_convert_dataframe
  if (!identical(names(formals(view_columns %||% identity)), c("dataframe", "convert"))) {
    return(lapply(vectors, as.array))
  }
  view_columns(vectors, FALSE)
}

# reticulate turns a vector of length one into a scalar, but never a list.
python_list <- function(x) {
  if (!is.null(x)) as.list(unname(as.character(x)))
}

python_labels <- function(labels) {
  if (!is.null(labels)) {
    labels <- factor(labels)
    codes <- as.integer(labels) - 1L
    list(codes = as.array(replace(codes, is.na(codes), -1L)), levels = as.list(levels(labels)))
  }
}

python_corrections <- function(antibody_names) {
  if (length(antibody_names) > 0) {
    if (is.null(names(antibody_names)) || !all(nzchar(names(antibody_names)))) {
      refuse("antibody_names must be named by antibody, as in c(\"Leu-4\" = \"CD3\", Blank = NA).")
    }
    lapply(as.list(antibody_names), function(to) if (!is.null(to) && !anyNA(to)) as.character(to))
  }
}

as_table <- function(table, row_names = NULL) {
  columns <- lapply(table$columns, function(column) {
    column <- as.vector(column)
    replace(column, is.na(column) | column %in% "", NA)
  })
  data.frame(columns, row.names = row_names, check.names = FALSE)
}
