-- Makes wrk play an endless series of conversations, each under a name of its own.
-- The file API-STEP holds a request's path, then its body before and after the name, a line each.

local INTERLEAVED = 100
local templates, apis, steps = {}, 0, 0
local sent = 0

function init(args)
    apis, steps = tonumber(args[1]), tonumber(args[2])
    for api = 0, apis - 1 do
        templates[api] = {}
        for step = 0, steps - 1 do
            local file = assert(io.open(api .. "-" .. step))
            local path, before, after = file:read("*l", "*l", "*l")
            file:close()
            templates[api][step] = { path = path, before = before, after = after }
        end
    end
end

function request()
    local round = math.floor(sent / INTERLEAVED)
    local conversation = math.floor(round / steps) * INTERLEAVED + sent % INTERLEAVED
    local template = templates[conversation % apis][round % steps]
    local name = tostring(conversation)
    sent = sent + 1
    return "POST " .. template.path .. " HTTP/1.1\r\nhost: bench\r\n"
        .. "authorization: Bearer bench-key\r\ncontent-type: application/json\r\n"
        .. "x-loopfuse-session: " .. name .. "\r\ncontent-length: " .. (#template.before + #name + #template.after) .. "\r\n\r\n"
        .. template.before .. name .. template.after
end
