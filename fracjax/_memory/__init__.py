"""What a run remembers: the fading past of the field, and the delayed state."""
