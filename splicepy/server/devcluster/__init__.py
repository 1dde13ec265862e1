"""A whole cluster on this machine's loopback interface, for development and tests.

cluster    which servers run, and in what order they start
process    one server's process group, which cannot outlive its owner
directory  the files of a cluster: lock, ports, configuration, logs
java       HBase's jars, and the command that runs a class from them
"""
