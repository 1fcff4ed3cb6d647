"""Records, the content-keyed cache, locks and atomic writes."""
