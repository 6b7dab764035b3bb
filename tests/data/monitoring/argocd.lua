-- Runs a health check as Argo CD does by default: on the global `obj`, without Lua's string library.
-- Arguments: the check, and a file that returns the object.
local check = assert(loadfile(arg[1]))
setfenv(check, { obj = dofile(arg[2]), ipairs = ipairs, pairs = pairs })
getmetatable("").__index = nil
local health = check()
io.write(health.status, " ", health.message)
