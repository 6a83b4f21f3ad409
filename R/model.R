#' Load, save and convert models
#'
#' A model file is the same for R, Python and the shell. In R a model is a plain list that holds the
#' bytes of its file, so it also survives [saveRDS()] and can be sent to parallel workers.
#'
#' @param path A model file, by custom named `*.safetensors`. `LoadCTPnet()` takes `NULL` for the
#'   bundled model.
#' @inheritParams RunCTPnet
#' @param weights A weight file of the original cTP-net, for 12 or 24 proteins.
#' @param genes The original's gene list for those weights, in its order: the names, a text file of
#'   them, or its file `gene_names_protein24.RData` or `gene_names_protein12.RData`.
#' @param denoiser `"native"`, `"saverx"` or `"scvi"` makes the converted model denoise counts
#'   before it predicts, a step that the original leaves to its user.
#'
#' @return `LoadCTPnet()` and `ConvertCTPnet()` give a `ctpnet_model`, whose fields include
#'   `proteins` and `genes`. `SaveCTPnet()` gives `path`, invisibly.
#' @examplesIf interactive() || nzchar(Sys.getenv("RETICULATE_PYTHON"))
#' path <- tempfile(fileext = ".safetensors")
#' SaveCTPnet(LoadCTPnet(), path)
#' LoadCTPnet(path)
#' @export
LoadCTPnet <- function(path = NULL) {
  new_model(python("load", model = python_model(path)))
}

#' @rdname LoadCTPnet
#' @export
SaveCTPnet <- function(model, path) {
  require_text(path, "path", "the path of a file")
  python("save", model = python_model(model), path = path.expand(path))
  invisible(path)
}

#' @rdname LoadCTPnet
#' @export
ConvertCTPnet <- function(weights, genes, denoiser = NULL) {
  require_text(weights, "weights", "the path of a file")
  if (!is_text(genes)) {
    genes <- python_list(genes)
  } else if (grepl("\\.(rdata|rda)$", genes, ignore.case = TRUE)) {
    if (!file.exists(genes)) refuse("There is no gene list at ", genes, ". Check the path.")
    contents <- new.env()
    name <- intersect(c("shared_gene", "gene_names"), load(genes, contents))
    if (length(name) == 0) {
      refuse(genes, " holds neither shared_gene nor gene_names. Give the genes as a vector.")
    }
    genes <- python_list(contents[[name[1]]])
  } else {
    genes <- path.expand(genes)
  }
  new_model(python("convert", weights = path.expand(weights), genes = genes, denoiser = denoiser))
}

#' List a model's proteins and how far each can be trusted
#'
#' @param x A model, the path of one, `NULL` for the bundled model, or an object that
#'   [RunCTPnet()] returned.
#' @param key The `key_added` of that run.
#' @param verbose Also describe the model, or what the run decided.
#'
#' @return A data frame with a row for each protein. `specific_r` is its correlation with staining
#'   in held-out cells, given their other antibodies, and `grade` names that level. Cells above
#'   `threshold` count as positive; it is on the `clr` scale for a model, and on the scale of the
#'   values for an object.
#' @examplesIf interactive() || nzchar(Sys.getenv("RETICULATE_PYTHON"))
#' head(CTPnetInfo())
#' @export
CTPnetInfo <- function(x = NULL, key = "cTPnet", verbose = TRUE) {
  if (is_container(x)) {
    result <- with_notes(stored_result(x, key))
    record <- result$record
    if (verbose) message("Model: ", record$model, ". Scale: ", record$scale, ". ", record$summary)
    return(structure(result$proteins, ctpnet = record))
  }
  model <- if (inherits(x, "ctpnet_model")) x else LoadCTPnet(x)
  if (verbose) message(model$description)
  model$table
}

#' @export
print.ctpnet_model <- function(x, ...) {
  cat(x$description, "\n", sep = "")
  invisible(x)
}

with_notes <- function(result) {
  if (is.null(result$proteins$threshold)) {
    refuse("The grades and thresholds were lost, as happens in merge(). Run RunCTPnet() again.")
  }
  result
}

new_model <- function(model) {
  model$table <- as_table(model$table)
  model$history <- as_table(model$history)
  structure(model, class = "ctpnet_model")
}

python_model <- function(model) {
  if (inherits(model, "ctpnet_model")) {
    return(model$file)
  }
  if (!is.null(model)) {
    require_text(model, "A model", "NULL, a file's path, or from TrainCTPnet() or LoadCTPnet()")
    path.expand(model)
  }
}
