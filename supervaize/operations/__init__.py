"""Every change of state, as one transaction each. The API, the admin and workers all call these.

Locks are taken in one order: a receipt, then one job, then its workspace.
"""
