# Every core of this machine. Add --resources mem_mb=N to keep the jobs within its memory.
cores: all
