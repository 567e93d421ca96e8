"""The built-in model: an average of Gaussian processes. It knows nothing of pools."""
