test_that("the requirements and the version are pyproject.toml's", {
  core <- core()
  text <- paste(readLines(system.file("pyproject.toml", package = "cTPnet")), collapse = "\n")
  project <- reticulate::import("tomllib")$loads(text)$project
  expect_identical(python_requirements, project$dependencies)
  extras <- project[["optional-dependencies"]]
  expect_identical(denoiser_requirements, c(saverx = extras$r, scvi = extras$scvi))
  expect_identical(paste0(">=", oldest_python), project[["requires-python"]])
  expect_identical(reticulate::py_to_r(core$`__version__`), format(packageVersion("cTPnet")))
  expect_false(any(grepl("ctpnet", reticulate::py_require()$packages, ignore.case = TRUE)))
})

test_that("the package's own Python code is the one in use", {
  expect_identical(
    normalizePath(dirname(dirname(reticulate::py_to_r(core()$`__file__`)))),
    normalizePath(system.file("python", package = "cTPnet"))
  )
})

test_that("missing and old modules give one remedy", {
  start_interface()
  expect_error(
    require_python_modules("/my/python", c("numpy>=99", "scipy>=1.0", "no_such_module>=1")),
    "lacks numpy>=99, no_such_module>=1\\..*/my/python. -m pip install",
    class = "ctpnet_setup_error"
  )
})

test_that("Python's failures are plain conditions", {
  failure <- expect_error(python("save", model = NULL), "TypeError", class = "ctpnet_python_error")
  expect_no_match(conditionMessage(failure), "Traceback")
  expect_match(failure$traceback, "Traceback")
})

test_that("sparse counts reach Python without a copy", {
  counts <- rna()
  address <- reticulate::py_eval("lambda slots: float(slots['data'].ctypes.data)")
  views <- list(compressed_columns(counts), compressed_columns(counts))
  expect_identical(address(views[[1]]), address(views[[2]]))
})

test_that("an interruption arrives as R's own, and the next call works", {
  need_packages("DelayedArray")
  delayed <- DelayedArray::DelayedArray(rna(1:5))
  interrupted <- with_mocked_bindings(
    tryCatch(RunCTPnet(delayed), interrupt = function(condition) "interrupted"),
    compressed_columns = function(x) reticulate::py_run_string("raise KeyboardInterrupt")
  )
  expect_identical(interrupted, "interrupted")
  expect_close(run(delayed), expected()[, 1:5])
})
