"""Publishing a relation to another database or to files, and syncing a table from a source.

Both are transfers: catalog objects that run in rounds, on request or on a schedule.

definitions                 the statements that declare and drop them
progress, status            how the last round went; what is due, and the system views
sources, changes, rounds    what is published, what of it changed, and one round of sending that
targets, courier            what a destination must do, and waiting for one
databases, columns, files   the destinations
syncing                     the statement that is one round of a sync
"""
