sce_source <- function(object, assay, layer) {
  main <- is.null(assay) || identical(assay, SingleCellExperiment::mainExpName(object))
  if (!main && !assay %in% other_assays(object)) {
    refuse(
      "The object has no altExp ", listed(assay), ". Its altExps are ",
      listed(other_assays(object)), "; an assay such as \"counts\" is named with layer =."
    )
  }
  experiment <- if (main) object else SingleCellExperiment::altExp(object, assay)
  names <- SummarizedExperiment::assayNames(experiment)
  if (!is.null(layer) && !(is_text(layer) && layer %in% names)) {
    refuse("layer must be one of the object's assays: ", listed(names), ".")
  }
  if (length(SummarizedExperiment::assays(experiment, withDimnames = FALSE)) == 0) {
    refuse("The object has no assays. Give one with its counts.")
  }
  layer <- layer %||% c(intersect(c("counts", "X", "logcounts"), names), names, "")[1]
  x <- SummarizedExperiment::assay(experiment, if (nzchar(layer)) layer else 1, FALSE)
  location <- paste0("assay ", listed(layer), if (!main) paste(" of the altExp", listed(assay)))
  source <- new_source(
    list(new_part(if (is.data.frame(x)) as.matrix(x) else x, seq_len(nrow(x)), seq_len(ncol(x)))),
    rownames(experiment) %||% as.character(seq_len(nrow(x))),
    colnames(object) %||% as.character(seq_len(ncol(x))),
    location
  )
  annotations <- as.list(SummarizedExperiment::rowData(experiment))
  is_label <- vapply(annotations, function(x) is.character(x) || is.factor(x), TRUE)
  source$var <- lapply(annotations[is_label], as.character)
  source
}

set_alt_experiment <- function(object, name, assays, record, notes = NULL) {
  assays <- lapply(assays, `colnames<-`, colnames(object))
  experiment <- SingleCellExperiment::SingleCellExperiment(assays, metadata = list(ctpnet = record))
  for (column in names(notes)) {
    SummarizedExperiment::rowData(experiment)[[column]] <- notes[[column]]
  }
  SingleCellExperiment::altExp(object, name) <- experiment
  object
}

store_in_sce <- function(object, result, key_added) {
  prefix <- tolower(key_added)
  assays <- c(list(logcounts = result$values), result[names(result) %in% c("lower", "upper")])
  object <- set_alt_experiment(object, key_added, assays, result$record, result$proteins[-1])
  rownames(result$embedding) <- colnames(object)
  SingleCellExperiment::reducedDim(object, prefix) <- result$embedding
  object[[paste0(prefix, "_familiarity")]] <- result$familiarity
  object[[paste0(prefix, "_flag")]] <- result$flag
  object
}
