"""What operators see: metrics, history, the access log, and the state of every host."""
