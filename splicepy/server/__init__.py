"""Long-running processes: oracle hosts, workers, and a whole cluster for development."""
