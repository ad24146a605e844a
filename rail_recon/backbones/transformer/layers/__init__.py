"""What the two networks share. Parameters are named as in the published checkpoints."""
