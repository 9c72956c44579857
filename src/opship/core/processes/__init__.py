"""Child processes, the fork server that spares them their imports, threads, and the size of the machine."""
