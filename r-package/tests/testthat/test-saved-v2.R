saved <- readRDS(test_path("fixtures", "fits-v2.rds"))

for (kind in names(saved$fits)) {
  test_that(paste("a version 2 fit keeps its numbers:", kind), {
    found <- reported_numbers(saved$fits[[kind]], saved$new)
    expected <- saved$numbers[[kind]]
    # Slopes through transformations are finite differences, whose step may change.
    expect_equal(found$effects, expected$effects, tolerance = 1e-5)
    found$effects <- expected$effects <- NULL
    expect_equal(found, expected)
  })
}
