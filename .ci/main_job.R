# Imputes a Cell Ranger file with the installed package, and compares with the shell's table.
paths <- commandArgs(trailingOnly = TRUE)
counts <- Seurat::Read10X_h5(paths[[1]])[["Gene Expression"]]
object <- cTPnet::RunCTPnet(SeuratObject::CreateSeuratObject(counts))

from_r <- t(as.matrix(SeuratObject::LayerData(object[["cTPnet"]], "data")))
from_shell <- utils::read.csv(paths[[2]], row.names = 1, check.names = FALSE)
stopifnot(
  identical(rownames(from_r), rownames(from_shell)),
  max(abs(from_r - as.matrix(from_shell[colnames(from_r)]))) < 1e-4
)
