#' Plot accuracy, importance and training
#'
#' * `CTPnetScatterPlot()` shows measured against imputed values, cell by cell.
#' * `CTPnetAccuracyPlot()` shows each protein's correlation beside that of its own RNA.
#' * `CTPnetImportancePlot()` shows the genes that each protein relies on most.
#' * `CTPnetTrainingPlot()` shows the loss during training.
#'
#' @param scores What [EvaluateCTPnet()] returned.
#' @param importance What [CTPnetImportance()] returned.
#' @param proteins Names or aliases. By default the first 12.
#' @param genes How many genes are shown for each protein.
#' @inheritParams RunCTPnet
#'
#' @return A ggplot.
#' @examplesIf interactive() || nzchar(Sys.getenv("RETICULATE_PYTHON"))
#' CTPnetTrainingPlot(LoadCTPnet())
#' @export
CTPnetScatterPlot <- function(scores, proteins = NULL) {
  measured <- attr(scores, "measured")
  require_result(!is.null(measured), "scores", "EvaluateCTPnet")
  proteins <- choose_proteins(proteins %||% utils::head(scores$protein, 12), scores$protein)
  titles <- sprintf("%s, r = %.2f", proteins, scores$pearson[match(proteins, scores$protein)])
  cells <- data.frame(
    title = factor(titles, titles),
    measured = as.vector(measured[proteins, ]),
    imputed = as.vector(attr(scores, "imputed")[proteins, ])
  )
  ggplot2::ggplot(cells, ggplot2::aes(.data$measured, .data$imputed)) +
    ggplot2::geom_point(size = point_size(ncol(measured)), stroke = 0, alpha = 0.4, na.rm = TRUE) +
    ggplot2::facet_wrap("title", scales = "free") +
    ggplot2::labs(x = "Measured (CLR)", y = "Imputed (CLR)") +
    plot_theme()
}

#' @rdname CTPnetScatterPlot
#' @export
CTPnetAccuracyPlot <- function(scores) {
  columns <- c("pearson", "own_gene_pearson", "pearson_within", "own_gene_within")
  require_result(all(columns %in% names(scores)), "scores", "EvaluateCTPnet")
  points <- data.frame(
    protein = factor(scores$protein, scores$protein[order(scores$pearson)]),
    r = unlist(scores[columns], use.names = FALSE),
    by = rep(c("cTPnet", "Own RNA"), each = nrow(scores)),
    cells = rep(c("All cells", "Within clusters"), each = 2 * nrow(scores))
  )
  ggplot2::ggplot(points, ggplot2::aes(.data$r, .data$protein, colour = .data$by)) +
    ggplot2::geom_vline(xintercept = 0, colour = "grey70") +
    ggplot2::geom_point(size = 2, na.rm = TRUE) +
    ggplot2::facet_wrap("cells") +
    ggplot2::scale_colour_manual(NULL, values = c("#0072B2", "#E69F00")) +
    ggplot2::labs(x = "Pearson r with the measured protein", y = NULL) +
    plot_theme() +
    ggplot2::theme(panel.grid.major.y = ggplot2::element_line(colour = "grey92"))
}

#' @rdname CTPnetScatterPlot
#' @export
CTPnetImportancePlot <- function(importance, proteins = NULL, genes = 10) {
  is_scores <- is.data.frame(importance) && all(vapply(importance, is.numeric, TRUE))
  require_result(is_scores, "importance", "CTPnetImportance")
  proteins <- choose_proteins(proteins %||% utils::head(names(importance), 12), names(importance))
  bars <- do.call(rbind, lapply(proteins, function(protein) {
    top <- utils::head(order(-importance[[protein]]), genes)
    data.frame(protein, gene = rownames(importance)[top], score = importance[[protein]][top])
  }))
  bars$protein <- factor(bars$protein, proteins)
  bars$place <- factor(seq_len(nrow(bars)), rev(seq_len(nrow(bars))))
  ggplot2::ggplot(bars, ggplot2::aes(.data$score, .data$place)) +
    ggplot2::geom_col(fill = "#0072B2") +
    ggplot2::facet_wrap("protein", scales = "free") +
    ggplot2::scale_x_continuous(n.breaks = 3) +
    ggplot2::scale_y_discrete(labels = function(place) bars$gene[as.integer(place)]) +
    ggplot2::labs(x = "Importance", y = NULL) +
    plot_theme()
}

#' @rdname CTPnetScatterPlot
#' @export
CTPnetTrainingPlot <- function(model = NULL) {
  require_package("ggplot2")
  history <- (if (inherits(model, "ctpnet_model")) model else LoadCTPnet(model))$history
  if (nrow(history) == 0) refuse("This model has no record of its training.")
  losses <- history[names(history) != "step"]
  curves <- data.frame(
    step = history$step,
    loss = unlist(losses, use.names = FALSE),
    cells = rep(ifelse(names(losses) == "loss", "Training", "Validation"), each = nrow(history))
  )
  ggplot2::ggplot(curves, ggplot2::aes(.data$step, .data$loss, colour = .data$cells)) +
    (if (nrow(history) > 1) ggplot2::geom_line() else ggplot2::geom_point()) +
    ggplot2::scale_colour_manual(NULL, values = c("#0072B2", "#E69F00")) +
    ggplot2::labs(x = "Step", y = "Loss") +
    plot_theme()
}

require_result <- function(is_right, argument, maker) {
  require_package("ggplot2")
  if (!is_right) refuse(argument, " must be what ", maker, "() returned.")
}
