"""What every process of a cluster shares: its `address`, its `secret`, and `zookeeper`."""
