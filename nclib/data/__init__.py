"""From source files to three tables, token shards and coding tasks."""
