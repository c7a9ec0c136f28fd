"""The benchmark behind 11_speed."""
