# Runs in a child R, in a folder of its own.
function(counts, keep, weights, species, model_species, cores, seed) {
  # With pretrained weights, SAVERX finds its own data only when it is attached.
  library(SAVERX)
  rownames(counts) <- make.unique(rownames(counts))
  denoised <- readRDS(SAVERX::saverx(
    data.matrix = counts,
    data.species = species,
    use.pretrain = nzchar(weights),
    pretrained.weights.file = weights,
    model.species = model_species,
    ncores = cores,
    seed = seed
  ))
  genes <- match(rownames(counts)[keep], rownames(denoised$estimate))
  list(
    estimate = denoised$estimate[genes, colnames(counts), drop = FALSE],
    predictable = denoised$predictable[genes] %in% TRUE,
    version = as.character(utils::packageVersion("SAVERX"))
  )
}
