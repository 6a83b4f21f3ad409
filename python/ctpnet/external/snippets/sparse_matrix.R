function(indices, pointers, values, shape, rows, columns) {
  Matrix::sparseMatrix(
    i = indices, p = pointers, x = values,
    dims = shape, dimnames = list(rows, columns), index1 = FALSE
  )
}
