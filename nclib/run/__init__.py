"""What `notecontrast run` does: plan the jobs, launch them, and serve the notebooks that they run."""
