"""What a host's processes share and are limited by: files, counters, children and resources."""
