"""Penalised and bounded least squares on a factor.

`penalty` states the objective, `problem` poses it from a request's options, and `solve` picks the
solver: `ridge`, `descent`, `active_set`, or `extended` where float64 is not enough.
"""
