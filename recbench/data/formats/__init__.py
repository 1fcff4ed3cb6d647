"""Files and folders as tables of text."""
