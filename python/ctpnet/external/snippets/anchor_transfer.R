# Seurat's anchor transfer, with each neighbourhood size lowered only as far as it must be.
function(reference, proteins, query, k_filter, nn_method) {
  options(future.globals.maxSize = Inf)
  normalised <- function(counts) {
    Seurat::NormalizeData(SeuratObject::CreateSeuratObject(counts), verbose = FALSE)
  }
  reference <- Seurat::FindVariableFeatures(normalised(reference), verbose = FALSE)
  query <- normalised(query)

  neighbours <- min(ncol(reference), ncol(query)) - 1
  features <- length(SeuratObject::VariableFeatures(reference))
  used <- list(
    dims = min(30, ncol(reference) - 1, features - 1),
    k_anchor = min(5, neighbours),
    k_score = min(30, neighbours),
    k_filter = min(k_filter, neighbours + 1)
  )
  repeat {
    anchors <- Seurat::FindTransferAnchors(
      reference, query,
      npcs = used$dims, dims = seq_len(used$dims),
      k.anchor = used$k_anchor, k.score = used$k_score,
      k.filter = if (used$k_filter > 0) used$k_filter else NA,
      nn.method = nn_method, verbose = FALSE
    )
    anchored_cells <- length(unique(anchors@anchors[, "cell2"]))
    if (anchored_cells >= 3 || used$k_filter == 0) break
    used$k_filter <- 0
  }
  if (anchored_cells < 3) stop("Seurat anchored fewer than 3 query cells to the reference.")

  used$k_weight <- min(50, anchored_cells)
  transferred <- Seurat::TransferData(
    anchors, proteins,
    dims = seq_len(used$dims), k.weight = used$k_weight, verbose = FALSE
  )
  predicted <- as.matrix(SeuratObject::LayerData(transferred, layer = "data"))
  list(
    predicted = predicted[rownames(proteins), colnames(query), drop = FALSE],
    used = used,
    anchors = nrow(anchors@anchors),
    version = as.character(utils::packageVersion("Seurat"))
  )
}
