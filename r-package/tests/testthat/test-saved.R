saved <- readRDS(test_path("fixtures", "fits-v1.rds"))

for (kind in names(saved$fits)) {
  test_that(paste("a version 1 fit keeps its numbers:", kind), {
    found <- reported_numbers(saved$fits[[kind]], saved$new)
    expected <- saved$numbers[[kind]]
    if (kind == "splines") {
      # Version 1 took a releveled factor's effects against the wrong level.
      found$effects <- lapply(found$effects, head, 3)
      expected$effects <- lapply(expected$effects, head, 3)
    }
    # Slopes through transformations are finite differences, whose step may change.
    expect_equal(found$effects, expected$effects, tolerance = 1e-5)
    found$effects <- expected$effects <- NULL
    expect_equal(found, expected)
  })
}
