"""Built-in data sets, downloads and the EEG pipeline."""
