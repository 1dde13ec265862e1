"""The row engine: turns an operator tree into Python source, once for each cached plan.

Invariant: the source holds only names and numbers made here. Every identifier, literal and
routine from the statement reaches it as a bound constant.
"""
