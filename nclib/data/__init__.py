"""From source files to Parquet tables, token shards and coding tasks."""
