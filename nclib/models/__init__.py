"""The encoders and heads, how they read packed sequences, and their checkpoints."""
