"""Starts a test server and writes the workflows, the help pages and the thumbnails.

`python tests/regenerate.py [WORKFLOW ...]`: with names, only those workflows get a new thumbnail.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from support.server import ROOT, running
from support.thumbnails import take_thumbnails

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as base, running(Path(base)) as server:
        for script in ("workflows/build.py", "docs/build.py"):
            subprocess.run([sys.executable, ROOT / script, server.url], check=True)
        take_thumbnails(server, sys.argv[1:])
