-- Replaces each record that still has the value which the replica read, and announces those that changed.
-- Gives 1 or 0 for each.
local stream, synced = KEYS[1], KEYS[2]
local prefix, writer, now, synced_until, long_life, stream_length, has_written = unpack(ARGV, 1, 7)
local written, changed = {}, {}

for at = 8, #ARGV, 6 do
  local kind, id, old, new, life, most = unpack(ARGV, at, at + 5)
  local key, index = prefix .. kind .. ':' .. id, prefix .. 'index:' .. kind
  local is_current = (redis.call('GET', key) or '') == old
  written[#written + 1] = is_current and 1 or 0
  if is_current then
    redis.call('SET', key, new, 'EX', life)
    if new ~= old then changed[#changed + 1] = kind .. ':' .. id end
  end
  if is_current and most ~= '' then
    redis.call('ZADD', index, now, id)
    redis.call('EXPIRE', index, life)
    redis.call('ZREMRANGEBYSCORE', index, 0, now - life * 1e6)
    if redis.call('ZCARD', index) > tonumber(most) then
      redis.call('DEL', prefix .. kind .. ':' .. redis.call('ZPOPMIN', index)[1])
    end
  end
end

if #changed > 0 then
  redis.call('XADD', stream, 'MAXLEN', '~', stream_length, '*', 'writer', writer, 'keys', table.concat(changed, ' '))
  redis.call('EXPIRE', stream, long_life)
end
-- The replica learns that Redis has lost its data by this key's absence, so only its first write may make the key.
if has_written == '0' or redis.call('EXISTS', synced) == 1 then
  redis.call('SET', synced, synced_until, 'EX', long_life)
end
return written
