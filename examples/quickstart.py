"""Who voted for Dole in 1996? American National Election Studies data, which is public domain."""

import statsmodels.api as sm

import simstat

data = sm.datasets.anes96.load_pandas().data
fit = simstat.SIM.from_formula("vote ~ selfLR + ClinLR + income", data).fit()
print(fit.summary())
fit.plot_link().figure.savefig("link.png")
print("\nThe link is drawn in link.png.")
