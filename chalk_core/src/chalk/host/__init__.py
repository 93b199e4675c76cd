"""What runs on the host, which holds every key and trusts nothing from a sandbox."""
