"""The code of `python -m nonlin accuracy`. It is no interface: any release may change it."""
