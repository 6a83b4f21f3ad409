# A source describes where an object keeps its values, so that Python reads them in place.
# A layer is one features x cells matrix, with its names beside it.

is_seurat <- function(object) {
  isS4(object) && (tolower(class(object)[1]) == "seurat" || methods::is(object, "Seurat"))
}

is_sce <- function(object) {
  isS4(object) && methods::is(object, "SingleCellExperiment")
}

# The object in the form that the other functions expect.
checked_object <- function(object) {
  if (is_seurat(object)) {
    return(current_seurat(object))
  }
  if (isS4(object) && methods::is(object, "SummarizedExperiment") && !is_sce(object)) {
    require_package("SingleCellExperiment", "BiocManager::install")
    return(methods::as(object, "SingleCellExperiment"))
  }
  object
}

rna_source <- function(object, assay = NULL, layer = NULL, values = "auto") {
  if (!is.null(assay)) require_text(assay, "assay", "the name of an assay")
  source <- if (is_seurat(object)) {
    seurat_source(object, assay %||% seurat_rna_assay(object), layer)
  } else if (is_sce(object)) {
    sce_source(object, assay, layer)
  } else {
    if (!is.null(assay) || !is.null(layer)) {
      refuse("A matrix has no assays or layers. Leave out assay and layer.")
    }
    matrix_source(object, "the matrix")
  }
  source$values <- values
  source$obs <- function(name) python_labels(cell_column(object, source$cells, name))
  source
}

matrix_source <- function(x, location) {
  if (length(dim(x)) != 2 || (isS4(x) && methods::is(x, "KeyMixin"))) {
    refuse(
      "Give a Seurat object, a SingleCellExperiment, or a matrix or data frame of genes x cells, ",
      "not ", listed(class(x)[1]), ".",
      if (is.character(x)) " Read a file first, as with Seurat::Read10X_h5().",
      if (is.list(x) && !is.null(x[["Gene Expression"]])) " Take its element \"Gene Expression\"."
    )
  }
  if (is.data.frame(x)) x <- frame_as_matrix(x)
  if (is.null(rownames(x))) {
    refuse("The rows of ", location, " have no names. Name them, and keep the cells in columns.")
  }
  cells <- colnames(x) %||% as.character(seq_len(ncol(x)))
  new_source(list(new_part(x, seq_len(nrow(x)), seq_along(cells))), rownames(x), cells, location)
}

frame_as_matrix <- function(frame) {
  frame <- as.data.frame(frame)
  is_number <- vapply(frame, is.numeric, TRUE)
  names <- if (.row_names_info(frame) > 0) rownames(frame)
  if (length(frame) > 1 && !is_number[1]) { # As read.csv() and readr leave the genes.
    names <- as.character(frame[[1]])
    frame[[1]] <- NULL
    is_number <- is_number[-1]
  }
  if (!all(is_number)) {
    refuse("The columns ", listed(names(frame)[!is_number]), " hold no counts. Remove them.")
  }
  structure(as.matrix(frame), dimnames = list(names, names(frame)))
}

new_source <- function(parts, features, cells, location) {
  list(
    parts = unname(parts), features = as.vector(features), cells = as.vector(cells),
    location = location, var = list(), among_genes = FALSE, name = "data"
  )
}

# `features` and `cells` are the increasing places of the rows and columns in the source.
new_part <- function(x, features, cells) {
  part <- list(features = as.array(features - 1L), cells = as.array(cells - 1L))
  if (is.matrix(x)) {
    if (!is.numeric(x)) refuse("The matrix holds ", typeof(x), " values. Give counts, as numbers.")
    # numpy would read an integer NA as a negative number.
    if (is.integer(x) && anyNA(x)) storage.mode(x) <- "double"
    part$dense <- unclass(x)
  } else if (methods::is(x, "Matrix")) {
    part$sparse <- compressed_columns(x)
  } else {
    part$read <- function(start, stop) compressed_columns(x[, (start + 1):stop, drop = FALSE])
  }
  part
}

compressed_columns <- function(x) {
  if (methods::is(x, "Matrix")) {
    for (class in c("dMatrix", "generalMatrix", "CsparseMatrix")) x <- methods::as(x, class)
  } else {
    x <- methods::as(x, "dgCMatrix")
  }
  start_interface()
  numpy_views(list(data = x@x, indices = x@i, indptr = x@p))
}

# One column of the cells' metadata, in the order of `cells`, or NULL.
cell_column <- function(object, cells, name) {
  if (is_sce(object)) {
    return(SummarizedExperiment::colData(object)[[name]])
  }
  if (is_seurat(object)) {
    column <- object@meta.data[[name]] %||% if (name == "ident") object@active.ident
    if (!is.null(column)) column[match(cells, rownames(object@meta.data))]
  }
}

# `groupby` as a label for each of `cells`.
cell_groups <- function(object, cells, groupby) {
  if (is_text(groupby)) {
    return(cell_column(object, cells, groupby) %||% refuse(
      "There is no metadata column ", listed(groupby), ". Name one, or give a label for each cell."
    ))
  }
  if (!is.null(names(groupby)) && !anyDuplicated(cells) && all(cells %in% names(groupby))) {
    return(groupby[cells])
  }
  if (!is.null(groupby) && length(groupby) != length(cells)) {
    refuse("groupby has ", length(groupby), " labels for ", length(cells), " cells. Give one each.")
  }
  groupby
}
