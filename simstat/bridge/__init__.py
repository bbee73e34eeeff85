"""R's data and formulas, turned into ours. It knows nothing of fits."""
