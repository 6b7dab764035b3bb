# The globals of a health check, for selene.
base: lua51
globals:
  obj:
    any: true
