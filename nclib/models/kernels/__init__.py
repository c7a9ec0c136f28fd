"""Fast paths. Each gives the result of the plain computation, which its test checks."""
