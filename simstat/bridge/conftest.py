"""These modules need rpy2, which is optional. Their examples run with the tests of R."""

collect_ignore_glob = ["*.py"]
