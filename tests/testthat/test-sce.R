test_that("a SingleCellExperiment gains an altExp, reduced dimensions and flags", {
  before <- new_sce()
  after <- run(before, intervals = TRUE)
  result <- SingleCellExperiment::altExp(after, "cTPnet")
  expect_close(SingleCellExperiment::logcounts(result), expected())
  expect_identical(dimnames(result), dimnames(expected()))
  expect_identical(SummarizedExperiment::assayNames(result), c("logcounts", "lower", "upper"))
  expect_identical(
    SingleCellExperiment::altExp(after, "ADT"), SingleCellExperiment::altExp(before, "ADT")
  )
  expect_identical(rownames(SingleCellExperiment::reducedDim(after, "ctpnet")), colnames(before))
  expect_length(after$ctpnet_flag, 300)
  expect_identical(quietly(CTPnetInfo(after)), quietly(CTPnetInfo(imputed())), ignore_attr = TRUE)
  expect_no_pointer(after)
  expect_refusal(RunCTPnet(before, key_added = "ADT"), "clashes")
  expect_refusal(RunCTPnet(before, assay = "counts"), "layer =")
})

test_that("antibody rows are split off by their type, and cells need no names", {
  need_packages("SingleCellExperiment")
  antibodies <- adt()
  object <- SingleCellExperiment::SingleCellExperiment(
    list(counts = `colnames<-`(rbind(antibodies, rna()), NULL)),
    rowData = data.frame(
      Type = rep(c("Antibody Capture", "Gene Expression"), c(nrow(antibodies), nrow(rna())))
    )
  )
  result <- SingleCellExperiment::altExp(run(object), "cTPnet")
  expect_close(SingleCellExperiment::logcounts(result), expected())
  expect_equal(quietly(EvaluateCTPnet(object))$pearson, quietly(EvaluateCTPnet(new_sce()))$pearson)
})

test_that("other people's objects are read", {
  need_packages("SingleCellExperiment")
  weak <- "ctpnet_flag marks|gene coverage|rough"
  object <- read_object("sce_pbmc_small.rds")
  result <- SingleCellExperiment::altExp(quietly(RunCTPnet(object), weak), "cTPnet")
  counts <- SingleCellExperiment::counts(object)
  expect_close(SingleCellExperiment::logcounts(result), quietly(RunCTPnet(counts), weak))
  scores <- quietly(EvaluateCTPnet(read_object("eccite_ctcl_citefuse_sce.rda")), weak)
  expect_true(all(c("CD3", "CD4") %in% scores$protein))
  expect_false("total_reads" %in% scores$antibodies)
})
