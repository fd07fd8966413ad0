"""What casel needs from the operating system, where Linux and macOS give it in different ways.

Both modules define every name here, with the meaning that `linux.py` documents. Code that only
Linux runs at all (overlays, namespaces, the resident process) calls the system directly.
"""

import sys

if sys.platform == "darwin":
    from casel.sandboxes.system import darwin as system
else:
    from casel.sandboxes.system import linux as system

__all__ = ["system"]
