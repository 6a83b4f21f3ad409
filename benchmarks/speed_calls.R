# One measurement of speed.py from R. The last line printed is JSON.
#
#   Rscript benchmarks/speed_calls.R LIBRARY TILE FEATURE CELLS matrix|seurat OPTIONS_AS_JSON

arguments <- as.list(commandArgs(trailingOnly = TRUE))
names(arguments) <- c("library", "tile", "feature", "cells", "container", "options")
library(cTPnet, lib.loc = arguments$library)

read_integers <- function(name) {
  path <- file.path(arguments$tile, name)
  readBin(path, "integer", file.size(path) / 4)
}

tiled_counts <- function(n_cells) {
  offsets <- c(0L, cumsum(rep_len(diff(read_integers("indptr")), n_cells)))
  n_values <- offsets[n_cells + 1]
  genes <- make.unique(readLines(file.path(arguments$tile, "genes")))
  # Slot by slot, since the constructor's checks and copies would set the peak of memory.
  counts <- methods::new(methods::getClass("dgCMatrix", where = asNamespace("Matrix")))
  counts@Dim <- c(length(genes), n_cells)
  counts@Dimnames <- list(genes, sprintf("%016d-1", seq_len(n_cells)))
  counts@p <- offsets
  counts@i <- rep_len(read_integers("indices"), n_values)
  counts@x <- rep_len(as.double(read_integers("data")), n_values)
  counts
}

tiled_antibodies <- function(cells) {
  table <- utils::read.csv(file.path(arguments$tile, "antibodies.csv"), check.names = FALSE)
  antibodies <- t(as.matrix(table))[, rep_len(seq_len(nrow(table)), length(cells))]
  `colnames<-`(antibodies, cells)
}

peak_bytes <- function() {
  usage <- reticulate::import("resource")
  unit <- if (Sys.info()[["sysname"]] == "Darwin") 1 else 1024
  usage$getrusage(usage$RUSAGE_SELF)$ru_maxrss * unit
}

invisible(suppressWarnings(RunCTPnet(tiled_counts(100L), verbose = FALSE)))
object <- tiled_counts(as.integer(arguments$cells))
counts_bytes <- 12 * length(object@x)
options <- c(jsonlite::fromJSON(arguments$options), verbose = FALSE)
if (arguments$feature %in% c("train", "importance", "evaluate")) {
  options$protein <- tiled_antibodies(colnames(object))
}
if (arguments$container == "seurat") {
  object <- suppressWarnings(SeuratObject::CreateSeuratObject(object))
}
feature <- switch(arguments$feature,
  impute = RunCTPnet, train = TrainCTPnet, denoise = DenoiseCTPnet,
  importance = CTPnetImportance, evaluate = EvaluateCTPnet
)
run <- function(...) suppressWarnings(feature(object, ...))

before <- peak_bytes()
seconds <- system.time(do.call(run, options))[["elapsed"]]
figures <- list(seconds = seconds, added_bytes = peak_bytes() - before, counts_bytes = counts_bytes)
cat(jsonlite::toJSON(figures, auto_unbox = TRUE), "\n", sep = "")
