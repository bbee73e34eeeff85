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
  - r-bit64
  - r-broom
  - r-data.table
  - r-haven
  - r-insight
  - r-sandwich
  - r-lmtest
  - r-marginaleffects
  - r-modelsummary
  - r-np
  - r-cardata
  - r-litedown
  - r-withr
