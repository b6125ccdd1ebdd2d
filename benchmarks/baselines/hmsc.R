# One chain of Hmsc's probit model with 8 factors. Arguments: a folder of inputs, and the sweeps.
suppressMessages(library(Hmsc))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
sweeps <- as.integer(arguments[2])
warmup <- 500

presence <- as.matrix(read.table("presence"))
design <- as.matrix(read.table("design"))
colnames(design)[1] <- "(Intercept)"
rows <- data.frame(row = factor(sprintf("%06d", seq_len(nrow(presence)))))
level <- setPriors(HmscRandomLevel(units = levels(rows$row)), nfMin = 8, nfMax = 8)
model <- Hmsc(Y = presence, X = design, distr = "probit", studyDesign = rows,
              ranLevels = list(row = level))

# The GammaEta update is the slowest by far at this size, so it is off.
set.seed(1)
seconds <- system.time(
  model <- sampleMcmc(model, samples = sweeps, transient = warmup, verbose = 0,
                      updater = list(GammaEta = FALSE))
)[["elapsed"]]

draws <- model$postList[[1]]
write(sapply(draws, function(draw) draw$Lambda[[1]]), "loadings", ncolumns = 1)
write(sapply(draws, function(draw) draw$Beta), "coefficients", ncolumns = 1)
write(seconds * sweeps / (sweeps + warmup), "seconds")
