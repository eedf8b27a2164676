# Run one R peer for peers.py: Rscript peers.R PEER FOLDER ROWS COLUMNS EDGES (0 lets the peer choose).
arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
folder <- arguments[2]
shape <- as.numeric(arguments[3:4])
n_edges <- as.numeric(arguments[5])

package <- if (peer == "GeneNet") "GeneNet" else "huge"
if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)

edge_list <- function(adjacency) {
  cells <- Matrix::which(adjacency != 0, arr.ind = TRUE)
  cells[cells[, 1] < cells[, 2], , drop = FALSE]
}

# Bisect the penalty for the graph nearest to a given size.
huge_of_size <- function(x, n_edges) {
  bounds <- c(0.01, 1)
  best <- NULL
  for (step in 1:14) {
    penalty <- sqrt(prod(bounds))
    edges <- edge_list(huge(x, lambda = penalty, verbose = FALSE)$path[[1]])
    if (is.null(best) || abs(nrow(edges) - n_edges) < abs(nrow(best) - n_edges)) best <- edges
    if (nrow(edges) == n_edges) break
    bounds[if (nrow(edges) > n_edges) 1 else 2] <- penalty
  }
  best
}

fit <- function(x, n_edges) {
  if (peer == "GeneNet") {
    tests <- network.test.edges(ggm.estimate.pcor(x, verbose = FALSE), plot = FALSE, verbose = FALSE)
    network <- if (n_edges > 0) {
      extract.network(tests, method.ggm = "number", cutoff.ggm = n_edges, verbose = FALSE)
    } else {
      extract.network(tests, verbose = FALSE)
    }
    return(cbind(network$node1, network$node2))
  }
  x <- scale(if (peer == "huge.npn") huge.npn(x, verbose = FALSE) else x)
  if (n_edges > 0) huge_of_size(x, n_edges) else edge_list(huge.select(huge(x, verbose = FALSE), verbose = FALSE)$refit)
}

set.seed(0)
# A small first call loads the package's code, which is then not timed.
small <- matrix(rnorm(6000), 200)
try(fit(small + small[, c(2:30, 1)], 0), silent = TRUE)

samples <- matrix(readBin(file.path(folder, "samples"), "double", prod(shape)), shape[1], byrow = TRUE)
invisible(file.create(file.path(folder, "started")))
start <- Sys.time()
edges <- fit(samples, n_edges)
seconds <- as.numeric(Sys.time() - start, units = "secs")

status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status") else "VmHWM: 0"
peak <- as.numeric(gsub("[^0-9]", "", grep("VmHWM", status, value = TRUE))) * 1024 / 1e9
writeBin(as.double(c(seconds, peak, t(edges) - 1)), file.path(folder, "result"))
