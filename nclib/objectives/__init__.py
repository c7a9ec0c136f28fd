"""The losses: masked tokens, contrastive alignment and multi-label coding."""
