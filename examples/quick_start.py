"""Simulate a table with three factors, and get them back."""

import torchfa

truth = torchfa.simulate(n_rows=300, n_variables=20, n_factors=3, seed=1)
posterior = torchfa.fit(truth.data, seed=1, log_dir="runs/quick_start")

print(posterior.summary())
print(posterior.loadings().head().round(2))
error = (posterior.correlation() - truth.correlation).abs().mean(axis=None)
print(f"Mean error of the correlations: {error:.3f}")
print("To see the traces: tensorboard --logdir runs")
