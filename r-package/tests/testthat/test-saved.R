saved <- readRDS(test_path("fixtures", "fits-v1.rds"))
# Version 1 lost digits of these specification tests to rounding in a Gram matrix. These statistics
# come from the singular values of the Jacobian itself.
exact_specification <- c(
  weighted = 6.776839640649, counted = 4.253501540472, huber = 2.651402067636,
  serial = 2.724375260199, smoothing_spline = 2.540111301541, linear_spline = 2.540111301541,
  isotonic = 2.540111301541
)

for (kind in names(saved$fits)) {
  test_that(paste("a version 1 fit keeps its numbers:", kind), {
    found <- reported_numbers(saved$fits[[kind]], saved$new)
    expected <- saved$numbers[[kind]]
    if (kind %in% names(exact_specification)) {
      expected$tests$statistic[3] <- exact_specification[[kind]]
    }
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
