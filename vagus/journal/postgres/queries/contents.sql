-- name: share_content
-- This lock keeps the row from being deleted before its use is in, and any number of hosts can hold it at once.
WITH held AS (SELECT FROM contents WHERE digest = :digest FOR KEY SHARE)
INSERT INTO contents (digest, data) SELECT :digest, :data WHERE NOT EXISTS (SELECT FROM held) ON CONFLICT DO NOTHING;

-- name: use_contents
-- `rows` is a JSON list of [owner, digest].
INSERT INTO content_uses (owner, digest)
SELECT value ->> 0, value ->> 1 FROM json_array_elements(as_json(:rows)) ON CONFLICT DO NOTHING;
