# Usage: Rscript peer_stochvol.R RETURNS DRAWS OUT. Writes the draws of mu, phi and sigma, and prints the seconds.
library(stochvol)
arguments <- commandArgs(trailingOnly = TRUE)
returns <- scan(arguments[1], quiet = TRUE)
priors <- specify_priors(
  mu = sv_normal(0, 10), phi = sv_beta(20, 1.5), sigma2 = sv_inverse_gamma(2.5, 0.025)
)
set.seed(0)
seconds <- system.time(
  fit <- svsample(
    returns - mean(returns), draws = as.integer(arguments[2]), burnin = 1000, priorspec = priors,
    keeptime = "last", quiet = TRUE, n_chains = 2, parallel = "multicore", n_cpus = 2
  )
)[["elapsed"]]
draws <- do.call(rbind, lapply(fit$para, function(chain) as.matrix(chain)[, c("mu", "phi", "sigma")]))
writeBin(as.vector(t(draws)), arguments[3])
cat(seconds, "\n")
