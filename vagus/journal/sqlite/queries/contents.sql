-- name: share_content
INSERT INTO contents (digest, data) VALUES (:digest, :data) ON CONFLICT DO NOTHING;

-- name: use_contents
-- `rows` is a JSON list of [owner, digest]. Without a WHERE, SQLite would take the ON for part of a join.
INSERT INTO content_uses (owner, digest)
SELECT value ->> 0, value ->> 1 FROM json_each(:rows) WHERE true ON CONFLICT DO NOTHING;
