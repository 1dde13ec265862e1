"""Transactions for several processes over one directory.

The process that has the store open is the `owner`. Every other is a `guest`: it runs its own
sessions, and its `remote` stand-ins send only reads, locks and commits to the owner's `reception`,
as `calls` over `sockets`. The calls, and what a guest does when their receiver changes, are those
of a cluster. Processes find each other in the directory's `lobby`. A guest that cannot open the
store itself starts a `caretaker`.
"""
