test_that("a Seurat object gains an assay, a reduction and flags, and nothing else changes", {
  before <- cite_seq()
  after <- imputed()
  expect_close(values_of(after), expected())
  expect_identical(dimnames(values_of(after)), dimnames(expected()))
  expect_identical(SeuratObject::Key(after[["cTPnet"]]), "ctpnet_")
  expect_identical(after@assays[c("RNA", "ADT")], before@assays)
  expect_identical(SeuratObject::DefaultAssay(after), "RNA")
  expect_identical(rownames(SeuratObject::Embeddings(after, "ctpnet")), colnames(before))
  expect_named(after[[]], c(names(before[[]]), "ctpnet_familiarity", "ctpnet_flag"))
  expect_true(methods::validObject(after, complete = TRUE))
  expect_no_pointer(after)
  expect_identical(run(after), after)
})

test_that("Seurat's own functions work on the result", {
  object <- imputed()
  path <- tempfile(fileext = ".rds")
  saveRDS(object, path, compress = FALSE)
  expect_identical(readRDS(path), object)
  a <- subset(object, half == "a")
  expect_close(values_of(a), expected()[, colnames(a)])
  merged <- merge(a, subset(object, half == "b"))
  expect_close(values_of(merged)[, colnames(object)], expected())
  markers <- suppressMessages(Seurat::FindMarkers(
    merged, "monocyte",
    group.by = "type", assay = "cTPnet", features = c("CD14", "CD3")
  ))
  expect_gt(markers["CD14", "avg_log2FC"], 0)
  expect_lt(markers["CD3", "avg_log2FC"], 0)
  expect_close(values_of(run(merged))[, colnames(object)], expected())

  object <- suppressWarnings(
    Seurat::RunUMAP(object, reduction = "ctpnet", dims = 1:20, n.epochs = 20, verbose = FALSE)
  )
  shown <- Seurat::FeaturePlot(object, "ctpnet_CD4")[[1]]$data
  expect_equal(shown[colnames(object), "ctpnet_CD4"], unname(expected()["CD4", ]), tolerance = 1e-4)
  # Seurat warns that the RNA has no layer "data", and reads counts from every assay.
  # With split layers in the default assay, it can plot no joined assay at all.
  SeuratObject::DefaultAssay(merged) <- "cTPnet"
  for (one in list(object, merged)) {
    shown <- suppressWarnings(Seurat::VlnPlot(one, "ctpnet_HLA-DR", group.by = "type"))[[1]]$data
    expect_lt(max(abs(shown[colnames(object), 1] - expected()["HLA-DR", ])), 1e-3)
  }
  expect_s3_class(Seurat::DimPlot(object, group.by = "ctpnet_flag"), "ggplot")
})

test_that("split layers with different genes and interleaved cells read as if joined", {
  object <- new_seurat(rna(1:60))
  samples <- c(rep(c("a", "b"), 29), "b", "c")
  for (sample in unique(samples)) {
    counts <- SeuratObject::LayerData(object, "counts")[, samples == sample, drop = FALSE]
    if (sample != "a") counts <- counts[Matrix::rowSums(counts) > 0, , drop = FALSE]
    SeuratObject::LayerData(object, paste0("counts.", sample)) <- counts
  }
  expect_close(values_of(run(object)), expected()[, 1:60]) # The joined layer lies beside them.
  suppressWarnings(SeuratObject::LayerData(object, "counts") <- NULL)
  object[["SCT"]] <- SeuratObject::CreateAssayObject(
    SeuratObject::LayerData(object, "counts.a")[1:500, ]
  )
  SeuratObject::DefaultAssay(object) <- "SCT"
  said <- capture_messages(
    result <- suppressWarnings(RunCTPnet(object), classes = "ctpnet_warning")
  )
  expect_match(said, "assay \"RNA\", layers \"counts.a\", \"counts.b\", \"counts.c\"")
  expect_close(values_of(result), expected()[, 1:60])
  expect_identical(colnames(values_of(result)), colnames(rna(1:60)))
  expect_identical(SeuratObject::DefaultAssay(result), "SCT")

  expect_warning(part <- run(object, layer = "counts.a"), "31 of the object's cells")
  expect_identical(unname(is.na(part$ctpnet_flag)), samples != "a")
  expect_true(methods::validObject(part))
})

test_that("layers of other feature types are told from genes", {
  object <- new_seurat(list("Gene Expression" = rna(), "Antibody Capture" = adt()))
  expect_close(values_of(run(object)), expected())
  scores <- lapply(list(object, cite_seq()), function(x) sort(quietly(EvaluateCTPnet(x))$pearson))
  expect_equal(scores[[1]], scores[[2]], tolerance = 1e-4)
  twice <- new_seurat(list(raw = rna(1:5), corrected = rna(1:5)))
  expect_refusal(RunCTPnet(twice), "more than once")
})

test_that("log-normalised values stand in for missing counts", {
  object <- Seurat::NormalizeData(new_seurat(rna(1:30)), verbose = FALSE)
  suppressWarnings(SeuratObject::LayerData(object, "counts") <- NULL)
  result <- run(object)
  expect_close(values_of(result), expected()[, 1:30], 0.02)
  expect_identical(attr(quietly(CTPnetInfo(result)), "ctpnet")$values, "log1p")
})

test_that("on-disk layers are read", {
  need_packages("DelayedArray")
  object <- new_seurat(rna(1:30))
  object@assays$RNA@layers$counts <- DelayedArray::DelayedArray(object@assays$RNA@layers$counts)
  expect_close(values_of(run(object)), expected()[, 1:30])
})

test_that("objects saved by Seurat 3, 4 and 5 agree, and few genes give a warning", {
  need_packages("SeuratObject")
  files <- c("seurat_v3_s_small3.rda", "seurat_v4_pbmc_small.rds", "seurat_v5_pbmc_small.rds")
  results <- lapply(files, function(file) {
    expect_warning(result <- run(read_object(file)), "gene coverage", class = "ctpnet_warning")
    values_of(result)
  })
  expect_close(results[[1]], results[[3]])
  expect_close(results[[2]], results[[3]])
})

test_that("other people's objects are imputed", {
  need_packages("SeuratObject")
  for (file in c("seurat_v5_500cells.rda", "cbmc500_scconvert_seurat.rds")) {
    object <- read_object(file)
    result <- values_of(quietly(RunCTPnet(object), "ctpnet_flag marks|gene coverage"))
    expect_identical(colnames(result), colnames(object))
    expect_true(all(result > 0))
  }
})

test_that("one cell, one protein, empty cells and a second run leave a valid object", {
  one <- run(subset(cite_seq(), cells = colnames(rna(3))), proteins = "CD4")
  expect_close(values_of(one), expected()["CD4", 3, drop = FALSE])
  expect_true(methods::validObject(one, complete = TRUE))

  counts <- rna(1:10)
  counts[, 4] <- 0
  first <- run(new_seurat(counts), intervals = TRUE)
  expect_true(all(values_of(first)[, 4] == 0))
  expect_true(all((values_of(first, "cTPnet.lower") < values_of(first, "cTPnet.upper"))[, -4]))
  second <- run(run(first, proteins = "CD3"), proteins = "CD4", key_added = "mine")
  expect_named(second@assays, c("RNA", "cTPnet", "mine"))
  expect_named(
    SeuratObject::FetchData(second, c("ctpnet_CD3", "mine_CD4", "mine_flag", "minedim_1")),
    c("ctpnet_CD3", "mine_CD4", "mine_flag", "minedim_1")
  )
  expect_true(methods::validObject(second, complete = TRUE))
})

test_that("measured assays are never replaced, and wrong names are refused", {
  expect_refusal(RunCTPnet(cite_seq(), key_added = "ADT"), "clashes")
  expect_refusal(RunCTPnet(cite_seq(), key_added = "rna"), "clashes")
  expect_refusal(RunCTPnet(cite_seq(), key_added = "my_run"), "letters and digits")
  expect_refusal(RunCTPnet(cite_seq(), assay = "GEX"), "Choose from \"RNA\", \"ADT\"")
  expect_refusal(RunCTPnet(cite_seq(), layer = "count"), "Its layers are \"counts\"")
})

test_that("metadata that names another protocol gives a warning", {
  object <- new_seurat(rna(1:5))
  object$suspension_type <- "nucleus"
  expect_warning(run(object), "nuclei")
})
