"""`python -m nonlin accuracy`: the worst errors of nonlin and of PyTorch, measured here."""
