# The child process. A call of symbols keeps the matrices out of error messages.
invisible(loadNamespace("Matrix"))
job <- readRDS("job.rds")
symbols <- sapply(names(job$arguments), as.name, simplify = FALSE)
result <- eval(as.call(c(job$fun, symbols)), job$arguments)
saveRDS(result, "result.rds", compress = FALSE)
