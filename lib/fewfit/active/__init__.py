"""Pool-based active learning and Bayesian optimisation."""
