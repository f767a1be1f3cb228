"""A collector under kills, outages and full disks, and the ledger that checks it."""
