packages <- c(
  "emmeans", "marginaleffects", "mice", "modelsummary", "parameters", "performance", "sandwich",
  "texreg"
)
for (package in packages) skip_if_not_installed(package)
d$count <- withr::with_seed(2, rpois(400, d$size * exp(0.4 * d$a - 0.3 * d$b)))
fit <- simfit(full, d)

test_that("fits and effects go into tables beside lm and glm, in the same rows", {
  model <- update(fit, event ~ .)
  models <- list(glm = glm(formula(model), binomial, d), fit = model, dy = marginal_effects(model))
  table <- modelsummary::modelsummary(models, output = "data.frame", statistic = "conf.int")
  cells <- function(term) unlist(table[table$term == term, -(1:3)], use.names = FALSE)
  expect_equal(cells("Num.Obs."), rep("400", 3))
  expect_equal(cells("AIC"), sprintf("%.1f", c(AIC(models$glm), AIC(model), AIC(model))))
  limits <- confint(models$dy)["regionwest", ]
  expect_equal(cells("regionwest")[6], sprintf("[%.3f, %.3f]", limits[1], limits[2]))
  table <- trimws(texreg::matrixreg(c(models, list(lm(full, d), fit)), digits = 3))
  expect_equal(unname(table[table[, 1] == "Num. obs.", -1]), rep("400", 5))
  expect_match(table[table[, 1] == "a", 4], sprintf("%.3f", coef(models$dy)[["a"]]))
  expect_equal(unname(table[table[, 1] == "R^2", 6]), sprintf("%.3f", glance(fit)$r.squared))
})

test_that("tables lay effects out by group, and show curves", {
  effects <- marginal_effects(fit, variables = c("a", "b"), by = "region")
  long <- modelsummary::modelsummary(effects, output = "data.frame", statistic = NULL)
  expect_equal(long$term[1:6], names(coef(effects)))
  wide <- modelsummary::modelsummary(effects, shape = term ~ region, output = "data.frame")
  expect_equal(unlist(wide[1, -(1:3)], use.names = FALSE), sprintf("%.3f", effects$estimate[1:3]))
  curved <- simfit(y ~ s(a) + s(b), d)
  table <- modelsummary::modelsummary(curved, output = "data.frame")
  expect_equal(table[["(1)"]][1:2], sprintf("%.3f", summary(curved)$curves$df))
  expect_match(texreg::screenreg(curved), "EDF of s(b)", fixed = TRUE)
})

test_that("insight, parameters and performance report the fit's own numbers", {
  expected <- tidy(fit, conf.int = TRUE, conf.level = 0.9)
  found <- parameters::model_parameters(fit, ci = 0.9)
  expect_equal(found[c("Coefficient", "SE", "z", "p", "CI_low", "CI_high")], expected[-1],
               ignore_attr = TRUE)
  expect_match(printed(found), "regionwest")
  expect_equal(parameters::p_value(fit)$p, expected$p.value)
  expect_equal(parameters::ci(fit, 0.9)$CI_low, expected$conf.low)
  expect_equal(parameters::standard_error(fit, vcov = "HC1")$SE,
               unname(se(update(fit, cov_type = "HC1"))))
  expect_refusal(parameters::model_parameters(fit, standardize = "refit"), "'standardize'")
  expect_equal(performance::model_performance(fit)$AIC, AIC(fit))
  expect_equal(performance::r2(fit)$R2[[1]], glance(fit)$r.squared)
  expect_true(insight::model_info(update(fit, event ~ .))$is_binomial)
  predicted <- as.data.frame(insight::get_predicted(fit, ci = 0.95))
  expect_equal(predicted$CI_low, unname(predict(fit, interval = "confidence")[, "lwr"]))
  panel <- simfit(y ~ s(a) + b + outside(region) | firm, d)
  expect_equal(insight::find_predictors(panel)$conditional, c("a", "b", "region"))
})

test_that("emmeans has glm's means for a straight link, and predict's errors for any", {
  d$odd <- d$firm %% 2
  formula <- count ~ a + region + factor(odd) + offset(log(size))
  own <- simfit(formula, d, family = poisson, link = "linear", cov_type = "HC0")
  reference <- glm(formula, poisson, d)
  means <- function(...) summary(emmeans::emmeans(specs = ~region, type = "response", ...))[2:3]
  expected <- means(reference, vcov. = sandwich::vcovHC(reference, "HC0"))
  expect_equal(means(own), expected, tolerance = 1e-4, ignore_attr = TRUE)
  curved <- simfit(event ~ s(a) + b + region, d)
  grid <- data.frame(a = mean(d$a), b = mean(d$b), region = levels(d$region))
  expected <- predict(curved, grid, se.fit = TRUE)[c("fit", "se.fit")]
  expect_equal(means(curved), expected, ignore_attr = TRUE)
  margin <- update(fit, method = "margin", C = 1)
  expect_warning(found <- means(margin), "bootstrap")
  expect_true(all(is.finite(found[[1]]) & is.na(found[[2]])))
})

test_that("times and awkward names pass through emmeans, plots and tables", {
  withr::local_pdf(NULL)
  e <- typed_rows(1)
  e$`1st a` <- e$a
  model <- simfit(y ~ `1st a` + b + day + wait, e)
  centre <- list2DF(lapply(e[c("1st a", "b", "day", "wait")], mean))
  expect_equal(summary(emmeans::emmeans(model, ~1))$emmean, unname(predict(model, centre)))
  expect_silent(plot(model, "effect"))
  expect_equal(names(coef(marginal_effects(model))), names(coef(model)))
})

test_that("marginaleffects and sandwich serve curves, offsets and instruments", {
  d$z <- d$b + rev(d$a) / 2
  models <- list(
    simfit(y ~ s(a) + b + outside(region), d), simfit(y ~ a + log(size) | b ~ z, d),
    simfit(count ~ a + b, d, family = poisson, exposure = size)
  )
  new <- transform(d[1:3, ], b = c(0, 1, -9))
  for (model in models) {
    expect_equal(marginaleffects::hypotheses(model)$std.error, unname(se(model)), tolerance = 1e-5)
    for (type in c("response", "link")) {
      found <- marginaleffects::predictions(model, newdata = new, type = type)
      expected <- predict(model, new, type = type, se.fit = TRUE)$se.fit
      expect_equal(found$std.error, unname(expected), tolerance = 1e-4)
    }
    expect_equal(sqrt(diag(sandwich::vcovHC(model))), se(model))
    expect_equal(sqrt(diag(sandwich::sandwich(model))), se(model))
    expect_equal(sandwich::vcovCL(model, ~firm), sandwich::vcovCL(model, d$firm))
  }
  panel <- simfit(y ~ a + b | firm, d)
  expect_warning(slopes <- marginaleffects::avg_slopes(panel), "marginal_effects")
  expect_equal(slopes$estimate, marginal_effects(panel)$estimate, tolerance = 1e-4)
  expect_equal(marginaleffects::hypotheses(panel)$std.error, unname(se(panel)), tolerance = 1e-5)
})

test_that("averages need only as many parameters as there are of them, and two trips to Python", {
  serve <- transport()
  trips <- 0
  withr::local_options(simstat.engine = function(request) {
    trips <<- trips + (request$operation == "linearised")
    serve(request)
  })
  few <- marginaleffects::avg_slopes(fit, variables = "a", by = "region", wts = "size")
  expect_equal(c(ncol(marginaleffects::components(few, "jacobian")), trips), c(3, 2))
  expect_null(session$linearised)
  all <- marginaleffects::avg_slopes(
    fit, variables = "a", by = "region", wts = "size", hypothesis = diag(3)
  )
  expect_gt(ncol(marginaleffects::components(all, "jacobian")), 8)
  expect_equal(vcov(few), vcov(all), tolerance = 1e-4)
})

test_that("joint tests work, or explain the normalisation", {
  levels <- c("regionsouth", "regionwest")
  for (value in c(0, 0.1)) {
    found <- marginaleffects::hypotheses(fit, value, joint = levels, joint_test = "chisq")
    expect_equal(found$statistic, wald_test(fit, paste(levels, "=", value))$statistic[[1]])
  }
  expect_refusal(marginaleffects::hypotheses(fit, joint = TRUE), "normalisation")
  gappy <- transform(d[c("y", "a", "b", "region")], b = replace(b, 1:40, NA))
  imputed <- mice::mice(gappy, m = 4, maxit = 1, seed = 1, printFlag = FALSE)
  large <- with(imputed, simfit(y ~ a + b + region))
  test <- mice::D1(large, with(imputed, simfit(y ~ a + b)))$result
  expect_equal(test[1, "df1"], 2, ignore_attr = TRUE)
  expect_lt(test[1, "P(>F)"], 0.001)
  expect_equal(mice::pool(large)$pooled$estimate, unname(rowMeans(sapply(large$analyses, coef))))
  expect_refusal(mice::D1(large), "normalisation")
})
