"""The cluster's commit protocol, run from a seed on simulated HBase, ZooKeeper, network and time.

There is one thread. At any call that leaves a process, `fate` may run other actors' steps before
the call returns, which to them is a pause of the caller. `world` has the leaders and the steps,
`clients` the transactions, and `model` what they must observe.

    python -m tests.cluster.simulation FIRST_SEED STOP_SEED
"""
