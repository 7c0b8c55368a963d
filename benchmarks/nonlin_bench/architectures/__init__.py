"""The architectures suite: what `patch` gains on well-known models, at their real widths."""
