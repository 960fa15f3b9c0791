"""From bytes to tables of values and fields, and back."""
