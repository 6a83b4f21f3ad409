# Results in the objects that hold them: where they may go, and how they are read back.

is_container <- function(object) {
  is_seurat(object) || is_sce(object)
}

# The record of the run that made an assay or an altExp, or NULL.
stored_record <- function(object, name) {
  if (!name %in% other_assays(object)) {
    return(NULL)
  }
  if (is_seurat(object)) {
    return(object@assays[[name]]@misc[["ctpnet"]])
  }
  S4Vectors::metadata(SingleCellExperiment::altExp(object, name))[["ctpnet"]]
}

# merge() drops the record, but keeps the flags.
is_imputed <- function(object, name) {
  run <- sub("\\.(lower|upper)$", "", name)
  flags <- cell_column(object, NULL, paste0(tolower(run), "_flag"))
  run == "cTPnet" || !is.null(flags) || !is.null(stored_record(object, name)$scale)
}

require_room <- function(object, key_added, replaceable) {
  if (!is_text(key_added) || !grepl("^[A-Za-z][A-Za-z0-9]*$", key_added)) {
    refuse("key_added must be a name of letters and digits that starts with a letter.")
  }
  taken <- if (!replaceable) intersect(key_added, other_assays(object))
  if (is_seurat(object)) {
    parts <- c(object@assays, object@reductions)
    keys <- vapply(parts, function(part) c(attr(part, "key"), "")[1], "")
    taken <- c(
      taken, setdiff(names(parts)[keys == paste0(tolower(key_added), "_")], key_added),
      intersect(key_added, names(object@reductions))
    )
  }
  if (length(taken) > 0) {
    refuse(
      "key_added = ", listed(key_added), " clashes with ", listed(unique(taken)),
      " in the object. Choose another."
    )
  }
}

store_result <- function(object, result, key_added) {
  empty <- which(result$flag == "empty")
  if (length(empty) > 0) { # One NaN makes FindMarkers() return nothing.
    for (name in intersect(c("values", "lower", "upper"), names(result))) {
      result[[name]][, empty] <- 0
    }
  }
  store <- if (is_seurat(object)) store_in_seurat else store_in_sce
  store(object, result, key_added)
}

# A features x cells matrix in the form of the user's own.
like_input <- function(values, object) {
  if (!is.data.frame(object)) {
    colnames(values) <- colnames(object)
    return(values)
  }
  as.data.frame(values)
}

stored_result <- function(object, key) {
  if (!is_text(key) || !key %in% other_assays(object) || !is_imputed(object, key)) {
    refuse("There are no imputed proteins under ", listed(key), ". Run RunCTPnet() first.")
  }
  if (is_seurat(object)) {
    assay <- object@assays[[key]]
    if (length(layers_of_kind(layer_names(assay), "data")) > 1) {
      assay <- SeuratObject::JoinLayers(assay)
    }
    values <- SeuratObject::LayerData(assay, layer = "data")
    notes <- assay[[]]
  } else {
    experiment <- SingleCellExperiment::altExp(object, key)
    values <- SummarizedExperiment::assay(experiment, "logcounts")
    notes <- as.data.frame(SummarizedExperiment::rowData(experiment))
  }
  list(
    values = values,
    proteins = data.frame(protein = rownames(values), notes, row.names = NULL),
    flag = cell_column(object, colnames(values), paste0(tolower(key), "_flag")),
    record = stored_record(object, key)
  )
}
