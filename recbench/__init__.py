"""When can a click model be trusted, and how do the worst-served users fare?"""
