# Slots are read and written directly: LayerData() copies a whole layer, and `[[<-` validates the
# whole object each time, which together take longer than imputing.

other_feature_layer <- "Antibody|Peaks|Multiplexing|CRISPR|Antigen|Custom|\\.(ADT|HTO)(\\.|$)"

current_seurat <- function(object) {
  require_package("SeuratObject")
  if (methods::.hasSlot(object, "images")) {
    return(object)
  }
  message("Updating an object from Seurat ", format(object@version), ".")
  foreign <- !vapply(object@assays, methods::is, TRUE, "Assay")
  if (any(foreign)) {
    message("Moving ", listed(names(which(foreign))), " to its misc slot, as they are no assays.")
    object@misc <- c(object@misc, object@assays[foreign])
    object@assays <- object@assays[!foreign]
  }
  suppressWarnings(suppressMessages(SeuratObject::UpdateSeuratObject(object)))
}

# Never the default assay as such: SCT, integrated and sketch assays hold altered values.
seurat_rna_assay <- function(object) {
  names <- names(object@assays)
  if ("RNA" %in% names) {
    return("RNA")
  }
  is_raw <- function(name) {
    !methods::is(object@assays[[name]], "SCTAssay") && has_counts(object, name) &&
      !is_imputed(object, name)
  }
  derived <- paste0(antibody_assay, "|^sct|sketch|integrated|denoised|hto|atac|peak")
  raw <- Filter(is_raw, grep(derived, names, ignore.case = TRUE, invert = TRUE, value = TRUE))
  if (length(raw) != 1) {
    refuse(
      "The object has no assay \"RNA\". Say with assay = which of ", listed(names),
      " holds the raw counts."
    )
  }
  raw
}

layer_names <- function(assay) {
  if (methods::is(assay, "StdAssay")) {
    names(assay@layers)
  } else if (methods::is(assay, "Assay")) {
    Filter(function(name) length(methods::slot(assay, name)) > 0, c("counts", "data", "scale.data"))
  }
}

layers_of_kind <- function(names, kind) {
  names <- as.character(names)
  names[names == kind | startsWith(names, paste0(kind, "."))]
}

seurat_source <- function(object, name, layer, quiet = FALSE) {
  assay <- object@assays[[name]] %||% refuse(
    "The object has no assay ", listed(name), ". Choose from ", listed(names(object@assays)), "."
  )
  layers <- choose_layers(assay, name, layer)
  location <- paste0(
    "assay ", listed(name), ", layer", if (length(layers) > 1) "s", " ", listed(layers)
  )
  source <- if (methods::is(assay, "Assay")) {
    matrix_source(methods::slot(assay, layers[1]), location)
  } else {
    layered_source(assay, layers, location)
  }
  if (!quiet && (left_out <- nrow(object@meta.data) - length(source$cells)) > 0) {
    warn(left_out, " of the object's cells are not in ", location, ", and are left out.")
  }
  source$assay <- name
  source
}

choose_layers <- function(assay, name, layer) {
  names <- layer_names(assay)
  if (length(layer) > 0 && all(layer %in% names) && !identical(layer, "counts")) {
    return(unique(layer))
  }
  if (!is.null(layer)) require_text(layer, "layer", paste("one or more of", listed(names)))
  for (kind in layer %||% c("counts", "data")) {
    found <- layers_of_kind(names, kind)
    if (length(found) > 1 && any(layers_per_cell(assay, found) > 1)) {
      # Either joined and split layers lie side by side, or Read10X() gave one for each type.
      found <- if (kind %in% found) kind else found[!grepl(other_feature_layer, found)]
    }
    if (length(found) > 0) {
      return(found)
    }
  }
  refuse(
    "The assay ", listed(name), " has no layer ", listed(layer %||% "counts"), ". Its layers are ",
    listed(names), ". Give the raw counts, and name their place with assay = and layer =."
  )
}

in_layers <- function(map, layers) {
  map@.Data[, match(layers, colnames(map)), drop = FALSE]
}

layers_per_cell <- function(assay, layers) {
  rowSums(in_layers(assay@cells, layers))
}

# The genes are the union of the layers', and the cells are in the assay's order.
layered_source <- function(assay, layers, location) {
  features <- in_layers(assay@features, layers)
  cells <- in_layers(assay@cells, layers)
  if (any(rowSums(cells) > 1)) {
    refuse("Cells occur more than once in ", location, ". Name the right ones with layer =.")
  }
  has_feature <- rowSums(features) > 0
  has_cell <- rowSums(cells) > 0
  parts <- lapply(seq_along(layers), function(index) {
    new_part(
      assay@layers[[layers[index]]],
      which(features[has_feature, index], useNames = FALSE),
      which(cells[has_cell, index], useNames = FALSE)
    )
  })
  new_source(
    parts, rownames(assay@features)[has_feature], rownames(assay@cells)[has_cell], location
  )
}

# The classic Assay class takes dense values as they are, and merge() leaves it in one piece.
set_seurat_assay <- function(object, name, values, record, notes = NULL) {
  key <- paste0(tolower(gsub(".", "", name, fixed = TRUE)), "_")
  assay <- SeuratObject::CreateAssayObject(data = values, key = key)
  # VlnPlot() reads counts from every assay while the RNA is not normalised. This is no copy.
  assay@counts <- assay@data
  assay@misc <- list(ctpnet = record)
  for (column in names(notes)) assay@meta.features[[column]] <- notes[[column]]
  object@assays[[name]] <- assay
  object
}

store_in_seurat <- function(object, result, key_added) {
  prefix <- tolower(key_added)
  object <- set_seurat_assay(object, key_added, result$values, result$record, result$proteins[-1])
  for (bound in c("lower", "upper")) {
    name <- paste0(key_added, ".", bound)
    if (!is.null(result[[bound]])) {
      object <- set_seurat_assay(object, name, result[[bound]], result$record)
    } else if (!is.null(object@assays[[name]])) { # An earlier run's would no longer fit.
      if (object@active.assay == name) object@active.assay <- key_added
      object@assays[[name]] <- NULL
    }
  }
  object@reductions[[reduction_name(key_added)]] <- methods::new(
    "DimReduc",
    cell.embeddings = result$embedding, assay.used = key_added, global = FALSE,
    key = paste0(prefix, "dim_"), jackstraw = methods::new("JackStrawData")
  )
  places <- match(rownames(object@meta.data), colnames(result$values))
  object@meta.data[[paste0(prefix, "_familiarity")]] <- result$familiarity[places]
  object@meta.data[[paste0(prefix, "_flag")]] <- result$flag[places]
  object
}

# An assay and a reduction cannot share a name.
reduction_name <- function(key_added) {
  if (tolower(key_added) == key_added) paste0(key_added, ".dims") else tolower(key_added)
}
