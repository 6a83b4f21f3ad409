"""Any input, turned into names and blocks of counts."""
