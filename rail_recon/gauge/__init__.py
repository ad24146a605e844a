"""Rails, mounting and scale: from a backbone's units to metres."""
