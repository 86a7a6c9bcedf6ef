"""What live nodes say to each other and to the cloud (docs/live.md)."""

TRAFFIC_FILE = "traffic.json"  # every live network's folder has one, and no other run's does
HEALTH_PATH, METRICS_PATH = "/-/health", "/-/metrics"  # on a node's port for clients
REQUEST_LOG_FILE = "requests.csv"
