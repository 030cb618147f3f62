"""The DAGs, and running them here or on a cluster."""
