# Married women's labour-force participation in 1975 (Mroz, 1987), without assuming a logit link.
#   Rscript examples/participation.R
# The data come with the carData package. The plots go to participation.pdf.
library(simstat)

women <- carData::Mroz
formula <- lfp ~ k5 + k618 + age + wc + hc + inc

# The index, each predictor's direction, and the link.
fit <- simfit(formula, data = women)
print(summary(fit))

# A coefficient's size depends on how the index is scaled, so compare effects on the probability.
logit <- glm(formula, binomial, data = women)
effects <- lapply(list("single index" = fit, logit = logit), marginaleffects::avg_slopes)
table <- modelsummary::modelsummary(
  effects,
  shape = term + contrast ~ model, gof_map = NA, output = "data.frame"
)
print(table[c("term", "single index", "logit")], row.names = FALSE)

# Ratios are free of the scale: a child under six, in thousands of dollars of other income.
print(marginaleffects::hypotheses(fit, "k5 / inc = 0"))

# Does the wife's college education matter more than the husband's?
print(wald_test(fit, "wcyes = hcyes"))

# A college-educated woman of 35, with up to two children under six.
cases <- data.frame(k5 = 0:2, k618 = 1, age = 35, wc = "yes", hc = "yes", inc = 20)
print(cbind(cases["k5"], predict(fit, cases, interval = "confidence")), digits = 2)

pdf("participation.pdf", width = 10, height = 4.5)
par(mfrow = c(1, 2))
plot(fit)
plot(fit, "directions")
invisible(dev.off())
