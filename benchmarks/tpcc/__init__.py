"""A workload written from the TPC-C specification, revision 5.11, whose clauses are cited.

It has no terminals, keying times or think times, so its rates are not comparable with tpmC.
"""
