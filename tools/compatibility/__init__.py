"""Holds a build to the interfaces of the latest release."""
