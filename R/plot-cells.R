#' Plot imputed proteins
#'
#' The plots that Seurat lacks. Its own `FeaturePlot()`, `VlnPlot()` and `RidgePlot()` work on
#' names such as `"ctpnet_CD4"`. Empty cells are left out.
#'
#' * `CTPnetFeaturePlot()` shows each protein beside its own RNA on an embedding. Each panel's
#'   colours run from its lowest value to its 99th percentile.
#' * `CTPnetDensityPlot()` shows two markers as flow cytometry does, gated at the model's
#'   thresholds.
#' * `CTPnetDotPlot()` shows the share of each group that is above the model's threshold. Seurat's
#'   `DotPlot()` counts values above zero, which all of them are. Proteins without two clear levels
#'   have no threshold, and are drawn as squares.
#'
#' @param object A Seurat object or a SingleCellExperiment that [RunCTPnet()] returned.
#' @param proteins,x,y Names or aliases of proteins.
#' @param reduction The embedding. By default the UMAP, else the t-SNE, else the PCA.
#' @param groupby A metadata column, `"ident"`, or a label for each cell.
#' @param key The `key_added` of [RunCTPnet()].
#' @param ... `assay`, `layer` and `values`, as in [RunCTPnet()].
#'
#' @return A ggplot.
#' @examplesIf interactive() || nzchar(Sys.getenv("RETICULATE_PYTHON"))
#' pbmc <- RunCTPnet(SeuratObject::pbmc_small)
#' CTPnetFeaturePlot(pbmc, c("CD3", "CD14"))
#' CTPnetDensityPlot(pbmc, "CD3", "CD14")
#' CTPnetDotPlot(pbmc, c("CD3", "CD14", "CD19"))
#' @export
CTPnetFeaturePlot <- function(object, proteins, reduction = NULL, key = "cTPnet", ...) {
  shown <- shown_proteins(object, proteins, key)
  places <- embedding_of(object, reduction)
  source <- rna_source(object, ...)
  rna <- python("own_rna", source = source, proteins = as.list(shown$proteins$protein))
  rows_in <- function(names) if (is_sce(object)) shown$kept else match(shown$cells, names)
  panel <- function(title, values) {
    top <- max(stats::quantile(values, 0.99, na.rm = TRUE), min(values, na.rm = TRUE) + 1e-6)
    level <- (values - min(values, na.rm = TRUE)) / (top - min(values, na.rm = TRUE))
    rows <- rows_in(rownames(places))
    cells <- data.frame(title, x = places[rows, 1], y = places[rows, 2], level = pmin(level, 1))
    stats::na.omit(cells[order(level), ])
  }
  cells <- do.call(rbind, lapply(seq_along(rna), function(index) {
    genes <- rna[[index]]$genes
    if (!nzchar(genes)) genes <- paste("No gene of", shown$proteins$protein[index], "in the")
    rbind(
      panel(shown$labels[index], shown$values[index, ]),
      panel(
        paste0(genes, " RNA", strrep(" ", index)), # Proteins may share a gene, but not a panel.
        as.vector(rna[[index]]$values)[rows_in(source$cells)]
      )
    )
  }))
  cells$title <- factor(cells$title, unique(cells$title))
  ggplot2::ggplot(cells, ggplot2::aes(.data$x, .data$y, colour = .data$level)) +
    ggplot2::geom_point(size = point_size(length(shown$cells)), stroke = 0) +
    ggplot2::facet_wrap("title", nrow = 2, dir = "v") +
    ggplot2::scale_colour_viridis_c(NULL, breaks = 0:1, labels = c("low", "high")) +
    ggplot2::labs(x = colnames(places)[1], y = colnames(places)[2]) +
    plot_theme() +
    ggplot2::theme(axis.text = ggplot2::element_blank(), axis.ticks = ggplot2::element_blank())
}

#' @rdname CTPnetFeaturePlot
#' @export
CTPnetDensityPlot <- function(object, x, y, key = "cTPnet") {
  shown <- with_notes(shown_proteins(object, c(x, y), key))
  if (nrow(shown$values) != 2) refuse("x and y must name two different proteins.")
  cells <- data.frame(x = shown$values[1, ], y = shown$values[2, ])
  gates <- shown$proteins$threshold
  side <- function(values, gate) if (is.na(gate)) rep(-Inf, length(values)) else values - gate
  corner <- function(values, gate) ifelse(side(values, gate) > 0, Inf, -Inf)
  shares <- stats::aggregate(
    list(share = rep(100 / nrow(cells), nrow(cells))),
    list(x = corner(cells$x, gates[1]), y = corner(cells$y, gates[2])), sum
  )
  ggplot2::ggplot(cells, ggplot2::aes(.data$x, .data$y)) +
    ggplot2::geom_bin_2d(bins = min(150, max(30, round(1.5 * sqrt(nrow(cells)))))) +
    ggplot2::geom_vline(xintercept = gates[1], linetype = "dashed", na.rm = TRUE) +
    ggplot2::geom_hline(yintercept = gates[2], linetype = "dashed", na.rm = TRUE) +
    ggplot2::geom_text(
      ggplot2::aes(label = sprintf(" %.1f%% ", .data$share)), shares[!all(is.na(gates)), ],
      hjust = "inward", vjust = "inward"
    ) +
    ggplot2::scale_fill_viridis_c("Cells", trans = "log10") +
    ggplot2::scale_y_continuous(expand = ggplot2::expansion(0.08)) +
    ggplot2::labs(x = shown$labels[1], y = shown$labels[2]) +
    plot_theme()
}

#' @rdname CTPnetFeaturePlot
#' @export
CTPnetDotPlot <- function(object, proteins, groupby = "ident", key = "cTPnet") {
  shown <- with_notes(shown_proteins(object, proteins, key))
  groups <- factor(cell_groups(object, shown$all_cells, groupby)[shown$kept])
  dots <- do.call(rbind, lapply(seq_along(shown$labels), function(index) {
    values <- shown$values[index, ]
    means <- as.vector(tapply(values, groups, mean))
    data.frame(
      protein = factor(shown$names[index], shown$names),
      group = factor(levels(groups), levels(groups)),
      level = (means - min(means)) / max(diff(range(means)), 1e-6),
      positive = 100 * as.vector(tapply(values > shown$proteins$threshold[index], groups, mean))
    )
  }))
  gated <- !is.na(dots$positive)
  ggplot2::ggplot(dots, ggplot2::aes(.data$protein, .data$group, colour = .data$level)) +
    ggplot2::geom_blank() +
    ggplot2::geom_point(ggplot2::aes(size = .data$positive), dots[gated, ]) +
    ggplot2::geom_point(data = dots[!gated, ], shape = "square", size = 4) +
    ggplot2::scale_size_area("% positive", limits = c(0, 100), max_size = 8) +
    ggplot2::scale_colour_viridis_c("Mean", breaks = 0:1, labels = c("lowest", "highest")) +
    ggplot2::labs(
      x = "Imputed protein", y = NULL, caption = if (!all(gated)) "Squares: no threshold"
    ) +
    plot_theme() +
    ggplot2::theme(axis.text.x = ggplot2::element_text(angle = 45, hjust = 1))
}

shown_proteins <- function(object, proteins, key) {
  require_package("ggplot2")
  result <- stored_result(object, key)
  rows <- match(choose_proteins(proteins, rownames(result$values)), rownames(result$values))
  cells <- colnames(result$values) %||% seq_len(ncol(result$values))
  kept <- setdiff(seq_along(cells), which(result$flag == "empty"))
  notes <- result$proteins[rows, , drop = FALSE]
  grades <- notes$grade %||% rep("", length(rows))
  caution <- ifelse(grades %in% c("fair", "poor", "untested"), paste0(" (", grades, ")"), "")
  list(
    values = as.matrix(result$values[rows, kept, drop = FALSE]), proteins = notes,
    all_cells = cells, kept = kept, cells = cells[kept],
    names = paste0(notes$protein, caution), labels = paste0(notes$protein, ", imputed", caution)
  )
}

embedding_of <- function(object, reduction) {
  embeddings <- if (is_seurat(object)) {
    lapply(object@reductions, SeuratObject::Embeddings)
  } else {
    as.list(SingleCellExperiment::reducedDims(object))
  }
  names <- names(embeddings)
  usual <- unlist(lapply(c("umap", "tsne", "pca"), grep, names, ignore.case = TRUE, value = TRUE))
  reduction <- reduction %||% usual[1]
  if (!is_text(reduction) || !reduction %in% names) {
    refuse("Run a UMAP first, or choose reduction = from ", listed(names), ".")
  }
  embeddings[[reduction]]
}

choose_proteins <- function(asked, available) {
  if (length(asked) > 0 && all(asked %in% available)) {
    return(unique(as.character(asked)))
  }
  python("choose", asked = as.list(sub("^ctpnet_", "", asked)), available = as.list(available))
}

point_size <- function(n_cells) {
  min(2, max(0.3, 40 / sqrt(n_cells)))
}

plot_theme <- function() {
  ggplot2::theme_classic() + ggplot2::theme(strip.background = ggplot2::element_blank())
}
