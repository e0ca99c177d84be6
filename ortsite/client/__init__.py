"""How a command calls the registry's API: over HTTP, or on the data folder of this host.

Only `local` may import Django or numpy, so that a command for another machine starts at once.
"""
