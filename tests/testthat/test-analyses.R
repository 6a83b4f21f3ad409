scores <- once(function() quietly(EvaluateCTPnet(cite_seq(), groupby = "type")))

influence <- once(function() {
  quietly(CTPnetImportance(cite_seq(), proteins = c("CD14", "CD8"), rounds = 4, max_cells = 32))
})

test_that("evaluation gives Python's scores", {
  groups <- rep(c("a", "b"), length.out = ncol(cell_ranger()[[1]]))
  in_r <- quietly(EvaluateCTPnet(rna_by_id(), protein = cell_ranger()[[2]], groupby = groups))
  in_python <- core()$evaluate(data_file("pbmc1k_cellranger.h5"), groupby = groups)
  for (column in c("pearson", "pearson_within", "specific_r")) {
    expect_lt(max(abs(in_r[[column]] - numbers(in_python[column]))), 1e-4)
  }
  expect_gt(mean(in_r$pearson), 0.6)
  expect_true("isotype" %in% attr(in_r, "antibodies")$status)
  expect_no_pointer(in_r)
  expect_identical(attr(scores(), "ctpnet")$clusters, 2L)
  expect_refusal(EvaluateCTPnet(cite_seq(), groupby = "kind"), "no metadata column")
})

test_that("importance gives Python's scores", {
  in_r <- quietly(CTPnetImportance(rna_by_id(), proteins = "CD14", rounds = 2))
  in_python <- core()$importance(
    data_file("pbmc1k_cellranger.h5"),
    proteins = "CD14", rounds = 2L, measured = FALSE
  )
  expect_close(as.matrix(in_r), numbers(in_python))
  expect_identical(attr(influence(), "ctpnet")$scored_by$CD14, "error")
  within <- quietly(CTPnetImportance(
    cite_seq(),
    proteins = "CD14", groupby = "type", cell_type = "monocyte", rounds = 1, measured = FALSE
  ))
  expect_identical(attr(within, "ctpnet")$cells, sum(cite_seq()$type == "monocyte"))
})

test_that("denoising gives Python's values, in each kind of object", {
  need_packages("SingleCellExperiment")
  counts <- rna(1:30)[order(-Matrix::rowSums(rna()))[1:40], ]
  adata <- as_anndata(counts)
  core()$denoise(adata)
  wanted <- t(reticulate::py_to_r(adata$layers["denoised"]))
  object <- quietly(DenoiseCTPnet(new_seurat(counts), genes = rownames(counts)[2]))
  expect_close(values_of(object, "denoised"), wanted[2, , drop = FALSE], 0.002)
  expect_true(methods::validObject(object, complete = TRUE))
  object <- SingleCellExperiment::SingleCellExperiment(list(counts = counts))
  expect_close(SummarizedExperiment::assay(quietly(DenoiseCTPnet(object)), "denoised"), wanted)
  expect_refusal(DenoiseCTPnet(object, key_added = "counts"), "would replace")
  expect_refusal(DenoiseCTPnet(counts, epochs = 3), "no option epochs")
})

test_that("plots of cells show the stored values", {
  need_packages("ggplot2")
  object <- imputed()
  beside <- CTPnetFeaturePlot(object, c("CD8a", "CD45RA", "CD45RO"), reduction = "ctpnet")
  expect_identical(nlevels(beside$data$title), 6L)
  expect_match(levels(beside$data$title)[2], "CD8A")
  expect_refusal(CTPnetFeaturePlot(object, "CD8"), "Run a UMAP")

  info <- quietly(CTPnetInfo(object))
  gated <- which(!is.na(info$threshold))[1:2]
  pair <- info$protein[gated]
  positive <- expected()[pair[1], ] > info$threshold[gated[1]]
  dots <- CTPnetDotPlot(object, pair, "type")
  expect_equal(dots$data$positive[1:2], 100 * as.vector(tapply(positive, object$type, mean)))
  gates <- CTPnetDensityPlot(object, pair[1], pair[2])
  shares <- gates$layers[[4]]$data
  expect_equal(sum(shares$share[shares$x > 0]), 100 * mean(positive))

  sce <- run(new_sce())
  expect_equal(CTPnetDotPlot(sce, pair, unname(object$type))$data, dots$data)
  expect_equal(
    CTPnetFeaturePlot(sce, "CD8", "ctpnet")$data$level,
    CTPnetFeaturePlot(object, "CD8", "ctpnet")$data$level
  )
  for (plot in list(beside, dots, gates)) expect_no_warning(ggplot2::ggplot_build(plot))
  expect_refusal(CTPnetDotPlot(cite_seq(), "CD3"), "Run RunCTPnet")
})

test_that("plots of scores show the scores", {
  need_packages("ggplot2")
  scatter <- CTPnetScatterPlot(scores(), c("CD3", "CD14"))
  cd14 <- scatter$data[startsWith(as.character(scatter$data$title), "CD14"), ]
  r <- scores()$pearson[scores()$protein == "CD14"]
  expect_equal(cor(cd14$measured, cd14$imputed), r, tolerance = 1e-4)
  accuracy <- CTPnetAccuracyPlot(scores())
  expect_equal(accuracy$data$r[seq_len(nrow(scores()))], scores()$pearson)
  genes <- CTPnetImportancePlot(influence(), genes = 3)
  expect_identical(genes$data$gene[1], rownames(influence())[which.max(influence()$CD14)])
  for (plot in list(scatter, accuracy, genes, CTPnetTrainingPlot())) {
    expect_no_warning(ggplot2::ggplot_build(plot))
  }
})
