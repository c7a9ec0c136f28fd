"""Trained encoders put to use: vectors of notes, codes and patients, their probes, and the export."""
