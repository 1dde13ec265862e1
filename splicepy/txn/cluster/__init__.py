"""Transactions for many processes over one HBase.

A `host` is a process that may lead databases. Having won an `election`, it holds a `term`: it
takes over the log (`fencing`), draws timestamps from a `clock`, and runs the `leader`, which is
the ordinary oracle with stamping added, and the `reclaiming`. Each client process has an
`attachment` there, whose methods are the calls that can be made.

A client's `manager` has a `remote` stand-in for the oracle. That calls over a `link`, which finds
the leader again when it is lost, in `messages` over a `transport`. Locks are asked for in batches
(`batching`), and pending versions are read by their `stamps`. `opening` puts these together.
"""
