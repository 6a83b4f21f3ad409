# Saves a function and its arguments for `run_job.R`, and says how to start an R like this one.
function(path, fun, arguments) {
  saveRDS(list(fun = fun, arguments = arguments), path, compress = FALSE)
  list(
    rscript = file.path(R.home("bin"), "Rscript"),
    libraries = paste(.libPaths(), collapse = .Platform$path.sep)
  )
}
