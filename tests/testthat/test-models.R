trained <- once(function() train(cite_seq(), folds = 0, name = "panel"))

test_that("training finds the ADT assay, and gives the model that Python trains", {
  model <- trained()
  expect_true(all(c("CD3", "CD8", "CD56") %in% model$proteins))
  expect_match(model$sets, "isotype")
  expect_output(print(model), "panel")
  from_matrices <- train(rna(), protein = adt(300:1), folds = 0)
  expect_close(run(rna(1:20), from_matrices), run(rna(1:20), model))

  adata <- as_anndata(rna())
  antibodies <- as.data.frame(t(as.matrix(adt())))
  in_python <- core()$train(adata, protein = antibodies, steps = 20L, folds = 0L)
  expect_close(run(rna(), model), t(numbers(in_python$predict(adata))))
})

test_that("a model survives its own file, saveRDS and the way to Python", {
  model <- trained()
  path <- tempfile(fileext = ".safetensors")
  SaveCTPnet(model, path)
  wanted <- run(rna(1:20), model)
  expect_identical(run(rna(1:20), path), wanted)
  expect_identical(LoadCTPnet(path)$table, model$table)
  expect_no_pointer(model)
  expect_identical(run(rna(1:20), unserialize(serialize(model, NULL))), wanted)
  expect_close(wanted, t(numbers(core()$load(path)$predict(as_anndata(rna(1:20))))))

  writeBin(model$file[1:1000], path)
  expect_refusal(LoadCTPnet(path), "damaged")
  expect_refusal(LoadCTPnet(tempfile()), "no model file")
  expect_refusal(SaveCTPnet(model, file.path(path, "inside")), "inside|folder")
  expect_refusal(RunCTPnet(rna(1), model = 3), "A model must be")
})

test_that("lists of objects fine-tune a model, with donors and corrected names", {
  second <- new_sce()[, 151:300]
  second$who <- rep(c("c", "d"), 75)
  first <- subset(cite_seq(), cells = colnames(rna(1:150)))
  first$who <- first$half
  model <- train(
    list(one = first, two = second),
    init = trained(), donor_key = "who", folds = 1,
    antibody_names = c(CD14 = "Mine", CD45 = NA)
  )
  expect_setequal(model$proteins, c(trained()$proteins, "Mine"))
  expect_match(model$description, "one, two")
  expect_match(model$description, "held-out")
  expect_refusal(train(first, donor_key = "nobody"), "nobody")
})

test_that("an antibody that a layer lacks is unmeasured, not zero", {
  object <- new_seurat(rna())
  object[["ADT"]] <- suppressWarnings(
    SeuratObject::CreateAssay5Object(list(a = adt(1:150), b = adt(151:300)[-1, ]))
  )
  measured <- attr(quietly(EvaluateCTPnet(object)), "measured")
  expect_identical(unname(is.na(measured[1, ])), colnames(measured) %in% colnames(adt(151:300)))
})

test_that("imputed and normalised values are no antibodies", {
  expect_refusal(TrainCTPnet(imputed(), protein = "cTPnet"), "no measurement")
  expect_refusal(TrainCTPnet(run(new_seurat(rna(1:20)))), "No antibody counts were found")
  expect_refusal(TrainCTPnet(rna(), protein = log1p(adt())), "fractional")
})

test_that("CTPnetInfo lists the bundled model's proteins", {
  expect_message(info <- CTPnetInfo(), "Trained on")
  expect_identical(info$protein[info$default], rownames(expected()))
  expect_true(is.numeric(info$threshold))
  expect_no_pointer(info)
})
