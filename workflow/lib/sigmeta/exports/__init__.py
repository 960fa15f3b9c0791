"""Export of an assay model to formats that run without sigmeta."""
