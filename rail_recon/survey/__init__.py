"""The map of the corridor and what stands too close to the track."""
