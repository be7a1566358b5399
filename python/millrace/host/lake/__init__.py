"""Parquet and Delta tables, through pyarrow and deltalake. See udf/lake/lake.h."""
