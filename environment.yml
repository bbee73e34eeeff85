# R, rpy2, clang and the tools that check them. They share one environment because rpy2
# must be built against the R it embeds.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - clang
  - qpdf
  - actionlint
  - rpy2>=3.6
  - r-base=4.5
  - r-reticulate>=1.45
  - r-generics
  - r-codetools
  - r-testthat
  - r-lintr
  - r-roxygen2
  - r-aer
  - r-bit64
  - r-broom
  - r-data.table
  - r-emmeans
  - r-ggplot2
  - r-haven
  - r-insight
  - r-parameters
  - r-performance
  - r-sandwich
  - r-lmtest
  - r-marginaleffects
  - r-mgcv
  - r-mice
  - r-modelsummary
  - r-texreg
  - r-np
  - r-cardata
  - r-litedown
  - r-withr
