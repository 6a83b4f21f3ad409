library(testthat)
library(cTPnet)

test_check("cTPnet")
