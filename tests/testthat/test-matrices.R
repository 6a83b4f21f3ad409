test_that("R and Python give the same numbers for a 10x file", {
  in_r <- run(rna_by_id())
  in_python <- core()$load()$predict(data_file("pbmc1k_cellranger.h5"))
  expect_close(in_r, t(numbers(in_python)))
  expect_identical(rownames(in_r), reticulate::py_to_r(in_python$columns$tolist()))
  expect_identical(colnames(in_r), reticulate::py_to_r(in_python$index$tolist()))
  expect_named(attributes(in_r), c("dim", "dimnames"))
  expect_close(expected(), t(numbers(core()$load()$predict(as_anndata(rna())))))
})

test_that("imputed proteins follow their antibodies", {
  for (protein in c("CD3", "CD14", "CD19")) {
    measured <- log1p(adt()[protein, ])
    expect_gt(cor(expected()[protein, ], measured), 0.6)
  }
})

test_that("every kind of matrix gives the same values", {
  counts <- rna(1:5)
  dense <- as.matrix(counts)
  whole <- `storage.mode<-`(dense, "integer")
  triplets <- methods::as(counts, "TsparseMatrix")
  for (x in list(dense, whole, triplets, methods::as(counts, "RsparseMatrix"))) {
    expect_close(run(x), expected()[, 1:5])
  }
  genes_in_column <- data.frame(gene = rownames(dense), unname(dense), row.names = NULL)
  expect_close(as.matrix(run(genes_in_column)), expected()[, 1:5])
  frame <- run(as.data.frame(dense))
  expect_s3_class(frame, "data.frame")
  expect_identical(dimnames(frame), dimnames(expected()[, 1:5]))
  expect_null(colnames(run(`colnames<-`(dense, NULL))))
})

test_that("one cell and one protein keep their dimensions", {
  one <- run(rna(7), proteins = "CD8a")
  expect_identical(dimnames(one), list("CD8", colnames(rna(7))))
  expect_close(one, expected()["CD8", 7, drop = FALSE])
})

test_that("details hold intervals, flags and the record, and no pointer", {
  counts <- rna(1:6)
  counts[, 2] <- 0
  expect_warning(
    result <- RunCTPnet(counts, intervals = TRUE, scale = "clr", verbose = FALSE),
    "1 empty",
    class = "ctpnet_warning"
  )
  expect_identical(which(result$flag == "empty"), 2L)
  expect_true(all(is.na(result$values[, 2])))
  expect_close(log1p(exp(result$values[, -2])), expected()[, c(1, 3:6)])
  expect_true(all((result$lower < result$values & result$values < result$upper)[, -2]))
  expect_identical(result$record$scale, "clr")
  expect_no_pointer(result)
})

test_that("an on-disk matrix is read by blocks, and its errors arrive", {
  need_packages("DelayedArray")
  delayed <- DelayedArray::DelayedArray(rna(1:40))
  expect_close(run(delayed), expected()[, 1:40])
  local_mocked_bindings(compressed_columns = function(x) stop("the disk is gone"))
  expect_error(run(delayed), "the disk is gone")
})

test_that("bad input is refused with its cause", {
  counts <- as.matrix(rna(1:20))
  expect_refusal(RunCTPnet(t(counts)), "transposed")
  expect_refusal(RunCTPnet(scale(counts)), "negative")
  expect_refusal(RunCTPnet(unname(counts)), "no names")
  expect_refusal(RunCTPnet(counts[1:30, ]), "too few")
  expect_refusal(RunCTPnet(counts[, 0]), "no cells")
  expect_refusal(RunCTPnet(`storage.mode<-`(replace(counts, 5, NA), "integer")), "missing")
  expect_refusal(RunCTPnet(counts > 0), "logical")
  expect_refusal(RunCTPnet(cell_ranger()), "Gene Expression")
  expect_refusal(RunCTPnet("counts.h5"), "Read a file first")
  expect_refusal(RunCTPnet(counts, proteins = "CD999"), "CTPnetInfo\\(\\) lists")
  expect_refusal(RunCTPnet(counts, scale = "log2"), "scale must be")
  expect_refusal(RunCTPnet(counts, layer = "counts"), "no assays or layers")
  rownames(counts) <- sub("(.)(.*)", "\\1\\L\\2", rownames(counts), perl = TRUE)
  expect_refusal(RunCTPnet(counts), "mouse")
})
