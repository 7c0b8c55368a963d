"""Calls and whole training steps through PyTorch, on a GPU."""
