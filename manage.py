#!/usr/bin/env python3
"""The same commands as `ortsite`."""

from ortsite.cli import main

if __name__ == "__main__":
    main()
