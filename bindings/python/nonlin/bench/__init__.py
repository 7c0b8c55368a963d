"""The benchmark behind `python -m nonlin bench`."""
