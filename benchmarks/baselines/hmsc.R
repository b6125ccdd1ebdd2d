# One chain of Hmsc's probit model. Arguments: a folder of inputs, factors, warm-up, sweeps, seed.
suppressMessages(library(Hmsc))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
factors <- as.integer(arguments[2])
warmup <- as.integer(arguments[3])
sweeps <- as.integer(arguments[4])
seed <- as.integer(arguments[5])

presence <- as.matrix(read.table("presence"))
design <- as.matrix(read.table("design"))
colnames(design)[1] <- "(Intercept)"
rows <- data.frame(row = factor(sprintf("%06d", seq_len(nrow(presence)))))
level <- setPriors(HmscRandomLevel(units = levels(rows$row)), nfMin = factors, nfMax = factors)
model <- Hmsc(Y = presence, X = design, distr = "probit", studyDesign = rows,
              ranLevels = list(row = level))

# The GammaEta update is the slowest by far at these sizes, so it is off.
set.seed(seed)
seconds <- system.time(
  model <- sampleMcmc(model, samples = sweeps, transient = warmup, verbose = 0,
                      updater = list(GammaEta = FALSE))
)[["elapsed"]]

draws <- model$postList[[1]]
write(sapply(draws, function(draw) draw$Lambda[[1]]), paste0("loadings", seed), ncolumns = 1)
write(sapply(draws, function(draw) draw$Beta), paste0("coefficients", seed), ncolumns = 1)
write(seconds * sweeps / (sweeps + warmup), paste0("seconds", seed))
