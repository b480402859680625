"""Where usage is read from: metrics-server and Prometheus."""
