library(testthat)
library(simstat)

if (has_engine() || nzchar(Sys.getenv("CI"))) test_check("simstat")
