# Seurat's weighted nearest neighbours, after its usual steps for RNA and for antibodies.
function(rna, proteins, rna_components, protein_components, neighbours) {
  options(future.globals.maxSize = Inf)
  with_components <- function(cells, assay, most, ...) {
    features <- SeuratObject::VariableFeatures(cells, assay = assay)
    Seurat::RunPCA(
      Seurat::ScaleData(cells, assay = assay, verbose = FALSE),
      assay = assay, npcs = min(most, length(features), ncol(cells) - 1),
      reduction.name = tolower(assay), reduction.key = paste0(assay, "PC_"),
      seed.use = NULL, verbose = FALSE, ...
    )
  }
  cells <- Seurat::NormalizeData(SeuratObject::CreateSeuratObject(rna), verbose = FALSE)
  cells <- Seurat::FindVariableFeatures(cells, verbose = FALSE)
  cells <- with_components(cells, "RNA", min(rna_components, nrow(rna) - 1))

  cells[["ADT"]] <- SeuratObject::CreateAssayObject(proteins)
  cells <- Seurat::NormalizeData(
    cells,
    assay = "ADT", normalization.method = "CLR", margin = 2, verbose = FALSE
  )
  SeuratObject::VariableFeatures(cells, assay = "ADT") <- rownames(proteins)
  cells <- with_components(cells, "ADT", protein_components, approx = FALSE)

  components <- lapply(c(rna = "rna", adt = "adt"), \(name) SeuratObject::Embeddings(cells[[name]]))
  cells <- Seurat::FindMultiModalNeighbors(
    cells,
    reduction.list = list("rna", "adt"),
    dims.list = unname(lapply(components, \(scores) seq_len(ncol(scores)))),
    k.nn = neighbours, knn.range = min(200, ncol(cells) - 1),
    modality.weight.name = c("rna_weight", "adt_weight"), verbose = FALSE
  )
  nearest <- cells[["weighted.nn"]]
  shared <- cells[["wsnn"]]
  list(
    components = lapply(components, t),
    nearest = t(SeuratObject::Indices(nearest)) - 1,
    distances = t(SeuratObject::Distances(nearest)),
    shared = list(values = shared@x, indices = shared@i, pointers = shared@p),
    rna_weight = unname(cells$rna_weight),
    version = as.character(utils::packageVersion("Seurat"))
  )
}
