"""The code of `python -m nonlin bench`. It is no interface: any release may change it."""
