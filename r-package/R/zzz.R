.onLoad <- function(libname, pkgname) {
  known <- getOption("marginaleffects_model_classes")
  options(marginaleffects_model_classes = union(known, "simfit"))
  if (isNamespaceLoaded("texreg")) register_texreg()
  setHook(packageEvent("texreg", "onLoad"), register_texreg)
}
