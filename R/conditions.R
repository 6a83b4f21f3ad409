refuse <- function(..., class = "ctpnet_input_error") {
  stop(errorCondition(paste0(...), class = class))
}

warn <- function(...) {
  warning(warningCondition(paste0(...), class = "ctpnet_warning"))
}

listed <- function(names) {
  if (length(names) == 0) "none" else toString(dQuote(names, FALSE), width = 200)
}

is_text <- function(x) {
  is.character(x) && length(x) == 1 && !is.na(x) && nzchar(x)
}

require_text <- function(x, argument, what) {
  if (!is_text(x)) refuse(argument, " must be ", what, ".")
}

require_flag <- function(x, argument) {
  if (!isTRUE(x) && !isFALSE(x)) refuse(argument, " must be TRUE or FALSE.")
}

require_package <- function(package, installer = "install.packages") {
  if (!requireNamespace(package, quietly = TRUE)) {
    refuse(
      "This needs the package ", package, ". Run ", installer, "(\"", package, "\").",
      class = "ctpnet_setup_error"
    )
  }
}

# Base R has this only from version 4.4.
`%||%` <- function(x, y) if (is.null(x)) y else x
