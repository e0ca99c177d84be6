"""Looks for faster settings and forms of a version, on the user's own inputs.

`search` is shared by `ortsite tune` and the background `jobs`. It does all heavy work in child
processes, which run `steps` and know nothing of Django.
"""
