"""The processes and devices that compute tasks."""
