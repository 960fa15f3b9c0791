"""Downloads, mirrors and the catalogue."""
