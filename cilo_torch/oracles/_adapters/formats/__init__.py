"""LP and MPS files, restated in names and a layout that HiGHS cannot misread."""
