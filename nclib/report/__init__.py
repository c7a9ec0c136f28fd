"""Tables, figures, the report and the explorer."""
