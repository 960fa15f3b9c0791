"""From a gene list to biology: pathways, alterations, survival, grade and subgroups."""
