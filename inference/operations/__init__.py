"""Every change to what is stored or served. The admin, the APIs and the commands all call these.

An operation takes the caller, does its slow work outside any transaction, then checks again under
the lock, records a Change, and publishes on commit.
"""
