#!/usr/bin/env python3
"""The `ykconsole` command, for use from a checkout."""

from ykconsole.cli.main import main

if __name__ == "__main__":
    main()
