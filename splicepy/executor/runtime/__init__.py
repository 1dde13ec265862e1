"""What generated code calls. Whatever holds many rows spills them past `work_mem`."""
