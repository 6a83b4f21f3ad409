# Runs a user's imputation method and puts its result in the order asked for.
function(method, reference, proteins, query) {
  predicted <- as.matrix(method(reference, proteins, query))
  wanted <- list(rownames(proteins), colnames(query))
  if (!is.numeric(predicted) || !identical(dim(predicted), lengths(wanted))) {
    stop(sprintf(
      "The method must return a numeric matrix of %d proteins x %d cells, not %s %d x %d.",
      nrow(proteins), ncol(query), typeof(predicted), nrow(predicted), ncol(predicted)
    ))
  }
  order_of <- function(axis) {
    given <- dimnames(predicted)[[axis]]
    if (setequal(given, wanted[[axis]]) && !anyDuplicated(given)) {
      match(wanted[[axis]], given)
    } else {
      seq_along(wanted[[axis]])
    }
  }
  predicted[order_of(1), order_of(2), drop = FALSE]
}
