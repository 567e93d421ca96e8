"""Reading and writing of CSV, Excel and Parquet tables."""
