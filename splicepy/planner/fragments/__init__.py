"""Cutting the bottom of a costly plan into fragments, which workers run beside the regions.

`nodes` has the nodes that mark the cuts, `shipping` says what may leave the caller and turns it
into bytes, and `cutting` is the pass itself.
"""
