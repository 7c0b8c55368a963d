"""`patch` and `unpatch`: nonlin's ops in a model that was written without them."""

from nonlin.torch._patch.apply import patch, unpatch
from nonlin.torch._patch.report import PatchEntry, PatchReport

__all__ = ["PatchEntry", "PatchReport", "patch", "unpatch"]
