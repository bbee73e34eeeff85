# Who has health insurance? 8,802 adults in the 1996 Medical Expenditure Panel Survey.
#   Rscript examples/insurance.R
# It needs the packages AER and modelsummary, and pdflatex. The table goes to insurance-table.tex,
# the figure to insurance-figure.pdf, and both into insurance.pdf.
library(simstat)
data("HealthInsurance", package = "AER")

fit <- simfit(insurance ~ s(age) + family + married + selfemp + gender + education, HealthInsurance)
print(summary(fit, drop = "education"))

linear <- insurance == "yes" ~ age + family + married + selfemp + gender + education
models <- list(
  "OLS" = lm(linear, HealthInsurance),
  "Logit (log odds)" = glm(linear, binomial, HealthInsurance),
  "Single index (effects)" = marginal_effects(fit)
)
modelsummary::modelsummary(
  models, output = "insurance-table.tex", coef_omit = "Intercept",
  gof_map = c("nobs", "rmse"), title = "The probability of having health insurance"
)

# Does self-employment cost the unmarried more cover than the married?
by_marriage <- marginal_effects(fit, variables = "selfemp", by = "married")
print(by_marriage)
print(wald_test(by_marriage, c(1, -1)))

pdf("insurance-figure.pdf", width = 6, height = 4)
par(mar = c(4, 4, 1.5, 1))
plot(fit, "effect", variable = "age", by = "selfemp", simultaneous = TRUE)
invisible(dev.off())

# The packages are those that modelsummary's tables need.
writeLines(con = "insurance.tex", r"(
\documentclass{article}
\usepackage{graphicx, tabularray, siunitx}
\UseTblrLibrary{booktabs}
\begin{document}
\input{insurance-table}
\begin{figure}
\includegraphics[width=\textwidth]{insurance-figure}
\caption{Cover by age, for the self-employed and for the rest}
\end{figure}
\end{document}
)")
tools::texi2pdf("insurance.tex", clean = TRUE, texi2dvi = "emulation")
