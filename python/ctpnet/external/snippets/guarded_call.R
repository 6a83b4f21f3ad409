# Calls `fun` silently and leaves the session as it was, since R may be the user's own.
# The arguments stay in the environment `inputs` and the call holds only their symbols:
# Seurat logs calls as text, which takes minutes when the call holds a matrix.
function(fun, inputs, symbols, seed) {
  state <- globalenv()
  seed_before <- state$.Random.seed
  options_before <- options()
  on.exit({
    changed <- !mapply(identical, options_before, options()[names(options_before)])
    options(options_before[changed])
    # The generator itself is reset too: reticulate writes its state back to .Random.seed.
    if (is.null(seed_before)) {
      set.seed(NULL)
      rm(".Random.seed", envir = state)
    } else {
      state[[".Random.seed"]] <- seed_before
      sample.int(1, 0)
    }
  })
  set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")

  call <- as.call(c(fun, lapply(symbols, as.name)))
  tryCatch(
    {
      utils::capture.output(
        value <- suppressWarnings(suppressMessages(eval(call, inputs))),
        file = nullfile()
      )
      list("value", value)
    },
    error = function(error) list("error", conditionMessage(error)),
    interrupt = function(interrupt) list("interrupt", NULL)
  )
}
