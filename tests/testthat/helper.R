# In CI, whatever is missing is a failure.
need <- function(present, what) {
  if (!present && nzchar(Sys.getenv("CI"))) stop("Skipping is not allowed in CI: no ", what)
  testthat::skip_if_not(present, paste("no", what))
}

need_packages <- function(...) {
  for (package in c(...)) need(suppressMessages(requireNamespace(package, quietly = TRUE)), package)
}

data_file <- function(name) {
  need(nzchar(Sys.getenv("CTPNET_DATA")), "CTPNET_DATA")
  file.path(Sys.getenv("CTPNET_DATA"), "files", name)
}

read_object <- function(name) {
  path <- data_file(name)
  if (endsWith(name, ".rds")) readRDS(path) else get(load(path))
}

# Real samples nearly always hold a few flagged cells, and small ones give rough scores.
quietly <- function(code, expected = "ctpnet_flag marks|each r is rough") {
  withCallingHandlers(suppressMessages(code), ctpnet_warning = function(warning) {
    if (grepl(expected, conditionMessage(warning))) invokeRestart("muffleWarning")
  })
}

run <- function(...) quietly(RunCTPnet(...))

train <- function(...) quietly(TrainCTPnet(..., steps = 20))

once <- function(make) {
  value <- NULL
  function() value <<- value %||% make()
}

# 10x Genomics' 1k PBMCs: "Gene Expression" and "Antibody Capture".
cell_ranger <- once(function() {
  need_packages("Seurat", "hdf5r")
  suppressMessages(Seurat::Read10X_h5(data_file("pbmc1k_cellranger.h5")))
})

rna <- function(cells = 1:300) cell_ranger()[["Gene Expression"]][, cells, drop = FALSE]

adt <- function(cells = 1:300) {
  counts <- cell_ranger()[["Antibody Capture"]][, cells, drop = FALSE]
  `rownames<-`(counts, sub("\\.1$", "", rownames(counts))) # Read10X_h5() makes CD4 into CD4.1.
}

# Python reads a 10x file's Ensembl ids, which settle a few genes otherwise than old symbols do.
rna_by_id <- once(function() {
  path <- data_file("pbmc1k_cellranger.h5")
  suppressMessages(Seurat::Read10X_h5(path, use.names = FALSE))[["Gene Expression"]]
})

expected <- once(function() run(rna()))

new_seurat <- function(counts) suppressWarnings(SeuratObject::CreateSeuratObject(counts))

cite_seq <- once(function() {
  object <- new_seurat(rna())
  object[["ADT"]] <- suppressWarnings(SeuratObject::CreateAssay5Object(adt()))
  object$half <- rep(c("a", "b"), 150)
  cd14 <- adt()["CD14", ]
  object$type <- ifelse(cd14 > stats::quantile(cd14, 0.75), "monocyte", "other")
  object
})

imputed <- once(function() run(cite_seq()))

new_sce <- function() {
  need_packages("SingleCellExperiment")
  SingleCellExperiment::SingleCellExperiment(
    list(counts = rna()),
    altExps = list(ADT = SummarizedExperiment::SummarizedExperiment(list(counts = adt())))
  )
}

values_of <- function(object, assay = "cTPnet") {
  as.matrix(SeuratObject::LayerData(object, assay = assay, layer = "data"))
}

# The Python package, as Python's users call it.
core <- function() {
  start_interface()
  reticulate::py_run_string("import warnings; warnings.filterwarnings('ignore', 'Of .* cells')")
  reticulate::import("ctpnet", convert = FALSE)
}

as_anndata <- function(counts) {
  start_interface()
  adata <- reticulate::import("anndata", convert = FALSE)$AnnData(Matrix::t(counts))
  adata$var_names <- rownames(counts)
  adata$obs_names <- colnames(counts)
  adata
}

numbers <- function(frame) reticulate::py_to_r(frame$to_numpy())

expect_close <- function(actual, wanted, tolerance = 1e-4) {
  testthat::expect_identical(dim(actual), dim(wanted))
  testthat::expect_lt(max(abs(actual - wanted)), tolerance)
}

expect_refusal <- function(code, pattern) {
  testthat::expect_error(quietly(code), pattern, class = "ctpnet_input_error")
}

expect_no_pointer <- function(x) {
  pointers <- 0
  serialize(x, NULL, refhook = function(reference) {
    pointers <<- pointers + 1
    "reference"
  })
  testthat::expect_equal(pointers, 0)
}
