"""The config schema. It imports quickly, because every job and every dry run loads it."""
